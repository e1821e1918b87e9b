#include "daemon/compile/stages/plan.h"

#include "daemon/compile/flags.h"

#define STAGE_DEPFILE STAGE_FOLDER "/kjit-depfile"

Strings files_of_stage(Arena *arena, const Stage *stage) {
    Strings names = {0};
    EACH(word, stage->command) {
        const char *path = strstr(*word, STAGE_FOLDER "/");
        if (path) ADD(arena, &names, path + strlen(STAGE_FOLDER "/"));
    }
    return names;
}

static bool is_tool_of_toolkit(Task *task, const Compilation *compilation, const Stage *stage) {
    EACH(known, compilation->toolkit.list) {
        if (!equal(known->command.items[0], stage->command.items[0])) continue;
        return equal(compilation->stages.folder, compilation->toolkit.folder);
    }
    const char *program = stage_program(task, &compilation->stages, stage); // -ccbin may have been a relative path
    return program && equal(program, compilation->host.command.items[0]);
}

static bool check_stage(Task *task, const Compilation *compilation, const Stage *stage) {
    const char *name = base_name(stage->command.items[0]);
    if (stage->kind == STAGE_OTHER || !is_tool_of_toolkit(task, compilation, stage))
        return decline(task, "nvcc would run %s", name);
    if (stage->output && !path_below(stage->output, STAGE_FOLDER))
        return decline(task, "%s writes %s", name, stage->output);
    bool is_host = stage->kind == STAGE_PREPROCESS || stage->kind == STAGE_HOST_COMPILE;
    Strings options = {0};
    EACH(word, stage->options) {
        if (is_host && one_of(*word, "-v -H -S -time")) return decline(task, "%s is given %s", name, *word);
        if (!equal(*word, compilation->source) && !starts_with(*word, "--ident=")) ADD(task->arena, &options, *word);
    }
    if (stage->kind == STAGE_PREPROCESS && (!stage->output || !strings_contain(stage->options, compilation->source)))
        return decline(task, "nvcc would read another source");
    return check_tool_options(task, options);
}

bool ask_for_stages(Task *task, Compilation *compilation) {
    Arena *arena = task->arena;
    NvccStages *stages = &compilation->stages;
    if (stages->answer == NVCC_ANSWERED) return true;
    Strings command = {0};
    ADD(arena, &command, compilation->program);
    strings_extend(arena, &command, compilation->flags);
    ADD(arena, &command, compilation->source, "-o", STAGE_OUTPUT);
    // Without -MD, nvcc gives a C++ file straight to the host compiler, and there is no preprocessed text to study.
    bool has_depfile = compilation->depfile.path || !ends_with(compilation->source, ".cu");
    if (has_depfile) ADD(arena, &command, "-MD", "-MF", STAGE_DEPFILE);
    if (!ask_nvcc_about_file(task, command, stages)) return false;
    if (stages->answer != NVCC_ANSWERED)
        return decline(task, "nvcc refuses the command, or runs it in a way of its own");
    if (has_depfile ? !stages->depfile || !equal(stages->depfile, STAGE_DEPFILE) : stages->depfile != NULL)
        return decline(task, "nvcc would write another depfile");
    bool has_output = false;
    EACH(stage, stages->list) {
        if (!check_stage(task, compilation, stage)) return false;
        has_output |= strings_contain(files_of_stage(arena, stage), base_name(STAGE_OUTPUT));
    }
    return (has_output && stages->list.items[0].kind == STAGE_PREPROCESS) ||
           decline(task, "nvcc would not compile that source to that output");
}
