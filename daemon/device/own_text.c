#include "daemon/device/own_text.h"

void rename_source(Arena *arena, NvccStages *stages, const char *lasting_name) {
    EACH(stage, stages->list) {
        for (const char **word = stage->command.items + 1; *word; word++) {
            if (one_of(word[-1], "--orig_src_file_name --orig_src_path_name")) *word = lasting_name;
            if (starts_with(*word, "--ident=")) *word = arena_format(arena, "--ident=%s", lasting_name);
        }
    }
}

static Strings host_command(Arena *arena, const OwnText *text, const NvccPasses *passes, const Stage *stage) {
    HostOptionsByOrigin options = host_options_of(arena, passes, stage);
    bool preprocesses = stage->kind == STAGE_PREPROCESS;
    Strings command = {0};
    ADD(arena, &command, stage->command.items[0]);
    if (preprocesses) strings_extend(arena, &command, text->preprocessor_flags);
    strings_extend(arena, &command, text->host_flags);
    strings_extend(arena, &command, options.own_folders);
    strings_extend(arena, &command, options.own_macros);
    strings_extend(arena, &command, options.users_others);
    strings_extend(arena, &command, options.own_others);
    ADD(arena, &command, preprocesses ? text->path : stage->input, "-o", preprocesses ? stage->output : text->object);
    return command;
}

bool ask_about_own_text(Task *task, const OwnText *text, NvccPasses *out) {
    if (!ask_for_passes(task, text->command, out)) return false;
    if (out->why_unusual)
        return task_fail(task, KJIT_ERROR_COMPILE, "nvcc can't take these flags for kjit's text: %s", out->why_unusual);
    EACH(stage, out->stages.list) {
        if (stage->kind == STAGE_PREPROCESS || stage->kind == STAGE_HOST_COMPILE)
            stage->command = host_command(task->arena, text, out, stage);
    }
    rename_source(task->arena, &out->stages, text->lasting_name);
    out->stages.warnings = (Strings){0}; // they are of the command, not of the text
    return true;
}
