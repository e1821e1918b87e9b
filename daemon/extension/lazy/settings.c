#include "daemon/extension/lazy/settings.h"

#include <stdlib.h>

#include "kernels/include/extension/kjit/lazy.h"

static const char *const MEMBERS[] = {"name", "torch", "python", "gpus", "package_dirs", "cuda_cflags"};
// Those that choose a compiler or its headers. No other is kept, as it may hold a credential.
static const char *const VARIABLES[] = {"PATH",
                                        "CC",
                                        "CXX",
                                        "CUDA_HOME",
                                        "CUDA_PATH",
                                        "CUDA_INC_PATH",
                                        "CUDNN_HOME",
                                        "CUDNN_PATH",
                                        "CPATH",
                                        "CPLUS_INCLUDE_PATH",
                                        "LD_LIBRARY_PATH",
                                        "COMPILER_PATH",
                                        "GCC_EXEC_PREFIX",
                                        "NVCC_CCBIN",
                                        "NVCC_PREPEND_FLAGS",
                                        "NVCC_APPEND_FLAGS",
                                        "PYTORCH_NVCC",
                                        "HIPCC_COMPILE_FLAGS_APPEND",
                                        "TORCH_CUDA_ARCH_LIST",
                                        "KJIT_TARGET"};

static void copy_members(json_t *into, const json_t *from, const char *const *names, size_t count) {
    for (const char *const *name = names; name < names + count; name++) {
        json_object_del(into, *name);
        if (json_object_get(from, *name)) json_object_set(into, *name, json_object_get(from, *name));
    }
}

static Text settings_of(Task *task) {
    const json_t *header = task->request->frame.header;
    json_t *settings = arena_json(task->arena, json_pack("{s:{}}", "env"));
    copy_members(settings, header, MEMBERS, COUNT(MEMBERS));
    copy_members(json_object_get(settings, "env"), json_object_get(header, "env"), VARIABLES, COUNT(VARIABLES));
    Text text = text_new(task->arena);
    const char *library = task->request->service->library;
    text_add_bytes(&text, library, strlen(library) + 1);
    text_add(&text, arena_own(task->arena, free, allocated(json_dumps(settings, JSON_COMPACT))));
    return text;
}

bool lazy_settings_fit(Task *task) { return settings_of(task).size < KJIT_SETTINGS_BYTES; }

void write_lazy_settings(Task *task, Bytes library) {
    char *room = memmem(library.data, library.size, KJIT_SETTINGS_MARK, sizeof KJIT_SETTINGS_MARK);
    if (!room || library.data + library.size - room < KJIT_SETTINGS_BYTES) return;
    Text settings = settings_of(task);
    memcpy(room, settings.data, settings.size + 1);
}

bool adopt_lazy_settings(Task *task) {
    json_t *header = task->request->frame.header;
    const json_t *settings = json_object_get(header, "settings");
    if (!json_is_object(settings)) return task_fail(task, KJIT_ERROR_REQUEST, "\"settings\" must be an object");
    copy_members(header, settings, MEMBERS, COUNT(MEMBERS));
    copy_members(json_object_get(header, "env"), json_object_get(settings, "env"), VARIABLES, COUNT(VARIABLES));
    json_object_set_new(header, "sources", json_pack("[{s:s,s:s}]", "path", "/kernels.cu", "text", ""));
    return true;
}
