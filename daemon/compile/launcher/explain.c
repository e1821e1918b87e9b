#include "daemon/compile/launcher/explain.h"

#include "daemon/build/timeline/explanation.h"

void time_command(Task *task, const CompilerCommand *command) {
    Strings paths = {0};
    EACH(compilation, command->compilations) ADD(task->arena, &paths, compilation->source);
    start_timeline(task, BUILD_COMMAND, base_name(command->compilations.items->source), paths.count);
    set_timed_files(task, paths);
}

static int count_architectures(const Compilation *compilation) {
    int count = 0;
    EACH(stage, compilation->stages.list) count += stage->kind == STAGE_CICC;
    return count;
}

void explain_command(Task *task, const CompilerCommand *command, bool has_failed) {
    if (!task->request->compiles) return;
    json_t *explanation = explain_timeline(task, has_failed);
    EACH(compilation, command->compilations) {
        json_t *file =
            json_array_get(json_object_get(explanation, "files"), (size_t)(compilation - command->compilations.items));
        const char *compilers = get_string_or(compilation->meta, "compilers", base_name(compilation->program));
        json_object_set_new(file, "route", json_string(get_string_or(compilation->meta, "route", "exact")));
        json_object_set_new(file, "compilers", json_lossy_string(compilers, strlen(compilers)));
        json_object_set_new(file, "reason", json_string(get_string_or(compilation->meta, "reason", "")));
        int architectures = count_architectures(compilation);
        if (compilation->is_nvcc && !compilation->is_lazy)
            add_advice(explanation, seconds_in(file, "cicc ptxas"),
                       "set KJIT_LAZY=1, to compile each kernel at its first use");
        if (architectures > 1 && !compilation->is_lazy)
            add_advice(explanation, seconds_in(file, "cicc ptxas") * (architectures - 1) / architectures,
                       "build for one GPU architecture only");
    }
    keep_command_explanation(task, explanation);
}
