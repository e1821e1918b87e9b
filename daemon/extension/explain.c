// Each piece of advice names measured stages that it would remove or shorten, and their time is its bound.
#include "daemon/extension/explain.h"

#include "daemon/build/timeline/explanation.h"

static const char DEVICE_STAGES[] = "nvrtc cicc ptxas", HOST_STAGES[] = "preprocess cudafe++ host";

static void advise(Arena *arena, const Extension *extension, const json_t *facts, json_t *explanation) {
    const json_t *files = json_object_get(explanation, "files");
    double deferrable = 0, device = 0;
    for (size_t i = 0; i < json_array_size(facts); i++) {
        const json_t *file = json_array_get(files, i), *known = json_array_get(facts, i);
        device += seconds_in(file, DEVICE_STAGES);
        if (get_flag(known, "could_be_lazy")) deferrable += seconds_in(file, DEVICE_STAGES);
        if (get_flag(known, "missed_plan"))
            add_advice(explanation, seconds_in(file, HOST_STAGES),
                       arena_format(arena, "change what slows %s, which is named above",
                                    base_name(get_string_or(file, "path", ""))));
    }
    if (!extension->project.has_lazy_stages)
        add_advice(explanation, deferrable,
                   extension->output ? "set KJIT_LAZY=1, to compile each kernel at its first use"
                                     : "pass lazy=True, to compile each kernel at its first use");
    size_t targets = extension->project.architectures.list.count;
    if (targets > 1)
        add_advice(explanation, device - device / (double)targets,
                   arena_format(arena, "build for one GPU architecture, not %zu: see TORCH_CUDA_ARCH_LIST", targets));
    add_advice(explanation, get_number(json_object_get(explanation, "setup"), "seconds"),
               "keep the cache: later builds with these flags find the set-up there");
}

json_t *explain_extension(Task *task, const Extension *extension, const json_t *files) {
    static const char *const members[] = {"route", "compilers", "reason"};
    json_t *explanation = explain_timeline(task, !files);
    for (size_t i = 0; i < json_array_size(files); i++)
        for (size_t j = 0; j < COUNT(members); j++)
            json_object_set_new(json_array_get(json_object_get(explanation, "files"), i), members[j],
                                json_string(get_string_or(json_array_get(files, i), members[j], "")));
    advise(task->arena, extension, files, explanation);
    keep_explanation(task, explanation);
    return explanation;
}
