#include "daemon/toolchain/nvcc.h"

#include <stdlib.h>

#include "daemon/build/memo.h"
#include "daemon/build/process.h"

static json_t *macros_in(Arena *arena, const char *line) {
    Strings words = strings_split(arena, line, ' '), macros = {0};
    EACH(word, words) {
        if (starts_with(*word, "-D") && (*word)[2]) ADD(arena, &macros, *word);
    }
    return strings_to_json(macros);
}

static json_t *dry_run(Task *task, const char *program, Strings flags, const Key *question) {
    Arena *arena = task->arena;
    Command command = {.folder = "/"};
    ADD(arena, &command.arguments, program, "--dryrun", "-c", "-x", "cu", "/dev/null");
    strings_extend(arena, &command.arguments, flags);
    Output output;
    if (!run_command(task, &command, &output) || !output.succeeded) return NULL;
    json_t *answer = json_pack("{s:b}", "private_stubs", strstr(output.text, " --static-host-stub ") != NULL);
    Strings lines = strings_split(arena, output.text, '\n'), evidence = {0};
    ADD(arena, &evidence, program);
    EACH(line, lines) {
        if (starts_with(*line, "#$ _HERE_=")) // the program may be a script that leads there
            ADD(arena, &evidence, arena_format(arena, "%s/nvcc", strchr(*line, '=') + 1));
        if (strstr(*line, " -E -x c++ "))
            json_object_set_new(answer, strstr(*line, " -D__CUDA_ARCH__=") ? "device" : "host",
                                macros_in(arena, *line));
    }
    return remember_memo(task, question, answer, evidence);
}

static int value_of(Strings macros, const char *start) {
    EACH(macro, macros) {
        if (starts_with(*macro, start)) return (int)strtol(*macro + strlen(start), NULL, 10);
    }
    return 0;
}

bool ask_nvcc(Task *task, const char *program, Strings flags, NvccPasses *out) {
    KeyBuilder key;
    key_start(&key, "nvcc's passes");
    key_add(&key, program);
    key_add_strings(&key, flags);
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer) answer = dry_run(task, program, flags, &question);
    *out = (NvccPasses){.host_macros = strings_from_json(task->arena, json_object_get(answer, "host")),
                        .device_macros = strings_from_json(task->arena, json_object_get(answer, "device")),
                        .has_private_stubs = get_flag(answer, "private_stubs")};
    out->major = value_of(out->host_macros, "-D__CUDACC_VER_MAJOR__=");
    out->minor = value_of(out->host_macros, "-D__CUDACC_VER_MINOR__=");
    return out->major && out->device_macros.count;
}
