#include "daemon/extension/spec/installed_dirs.h"

static void add_gpu_include_dirs(Task *task, const Extension *extension, bool exact, Strings *folders) {
    Arena *arena = task->arena;
    if (extension->torch.rocm_home) {
        ADD(arena, folders, arena_format(arena, "%s/THH", extension->torch.include_dir),
            arena_format(arena, "%s/include", extension->torch.rocm_home));
        return;
    }
    if (exact && extension->cuda_home && is_folder(extension->cuda_home)) {
        ADD(arena, folders, arena_format(arena, "%s/include", extension->cuda_home));
    } else if (extension->toolkit.identity) {
        strings_extend(arena, folders, extension->toolkit.include_dirs);
        ADD(arena, folders, own_headers(task, "extension/fallback"));
    }
    const char *more = client_variable(task, "CUDA_INC_PATH"), *cudnn = client_variable(task, "CUDNN_HOME");
    if (!cudnn) cudnn = client_variable(task, "CUDNN_PATH");
    if (more) ADD(arena, folders, more);
    if (cudnn) ADD(arena, folders, arena_format(arena, "%s/include", cudnn));
}

// The fast routes always have CUDA's folders, so that one index and one precompiled header serve all extensions.
Strings system_include_dirs(Task *task, const Extension *extension, bool exact) {
    Strings folders = {0}, all = {0};
    strings_extend(task->arena, &all, extension->torch.include_dirs);
    if (extension->with_cuda || !exact) add_gpu_include_dirs(task, extension, exact, &all);
    ADD(task->arena, &all, extension->torch.python_include_dir);
    EACH(folder, all) {
        if (!equal(*folder, "/usr/include")) ADD(task->arena, &folders, *folder); // it would break #include_next
    }
    return folders;
}
