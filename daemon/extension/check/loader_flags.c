#include "daemon/extension/check/loader_flags.h"

#include <stdlib.h>

#include "daemon/compile/routes/exact.h"

enum { MOST_ANSWER_BYTES = 16 << 20 };
static const char COMPARED[] = "-D -U -std=";

bool write_loader_question(Task *task, const Extension *extension, const char *folder) {
    json_t *question = arena_json(task->arena, json_pack("{s:s,s:o,s:o,s:b}", "name", extension->project.name,
                                                         "extra_cflags", strings_to_json(extension->cflags),
                                                         "extra_cuda_cflags", strings_to_json(extension->cuda_cflags),
                                                         "with_cuda", extension->project.with_cuda));
    const char *text = arena_own(task->arena, free, allocated(json_dumps(question, 0)));
    return scratch_file(task, folder, "question.json", string_bytes(text));
}

static void report_extra(Findings *findings, Strings flags, Strings others, const char *how, const char *kind) {
    EACH(flag, flags) {
        if (starts_with_any(*flag, COMPARED) && !strings_contain(others, *flag))
            add_difference(findings, "%s files are %s %.300s, unlike in PyTorch's build", kind, how, *flag);
    }
}

bool compare_loader_flags(Task *task, const Extension *extension, const char *folder, Findings *findings) {
    Arena *arena = task->arena;
    Bytes text = string_bytes("");
    arena_read_file(arena, arena_format(arena, "%s/answer.json", folder), MOST_ANSWER_BYTES, &text);
    const json_t *answer = arena_json(arena, json_loadb(text.data, text.size, 0, NULL));
    if (!json_object_get(answer, "cpp")) {
        add_note(findings, "PyTorch's loader could not be asked for its flags: %s", get_string_or(answer, "error", ""));
        return true;
    }
    EACH(source, extension->project.sources) {
        Strings ours, theirs = strings_from_json(arena, json_object_get(answer, source->is_cuda ? "cuda" : "cpp"));
        if (!exact_command(task, &extension->project, source, &ours)) return false;
        report_extra(findings, theirs, ours, "compiled without", source->is_cuda ? "CUDA" : "C++");
        report_extra(findings, ours, theirs, "compiled with", source->is_cuda ? "CUDA" : "C++");
    }
    return true;
}
