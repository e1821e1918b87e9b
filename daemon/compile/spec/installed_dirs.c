#include "daemon/compile/spec/installed_dirs.h"

#include "daemon/build/memo.h"

void find_installed_dirs(Task *task, Project *project, const char *cuda_home) {
    static const char *const variables[] = {"CUDA_INC_PATH", "CUDNN_HOME", "CUDNN_PATH"};
    Arena *arena = task->arena;
    if (project->torch.has_cuda && !find_cuda_toolkit_for_torch(task, project->torch.cuda_major, &project->toolkit)) {
        project->toolkit = (CudaToolkit){0};
        project->why_no_toolkit = task->failure.message;
    }
    const char *own = cuda_home ? real_path(arena, arena_format(arena, "%s/include", cuda_home)) : NULL;
    Strings *folders = &project->cuda_include_dirs, others = {0};
    EACH(folder, project->toolkit.include_dirs) {
        bool is_own = own && (equal(*folder, own) || equal(*folder, arena_format(arena, "%s/cccl", own)));
        ADD(arena, is_own ? folders : &others, *folder);
    }
    KeyBuilder key;
    key_start(&key, "installed headers");
    if (folders->count) key_add_fingerprint(&key, arena_format(arena, "%s/cuda_runtime_api.h", own));
    strings_extend(arena, folders, others);
    Strings searched = system_include_dirs(task, project, false);
    if (own) ADD(arena, &searched, own); // nvcc reads it even if it is not of NVRTC's version
    key_add(&key, identity_with_headers(task, project->torch.identity, searched));
    key_add_strings(&key, project->torch.abi_flags);
    key_add(&key, project->toolkit.identity);
    for (size_t i = 0; i < COUNT(variables); i++) key_add(&key, client_variable(task, variables[i]));
    project->installed_identity = key_finish(&key);
    if (!project->with_cuda || !cuda_home) return;
    project->cuda_home = cuda_home;
    const char *fatbinary = arena_format(arena, "%s/bin/fatbinary", cuda_home);
    if (is_file(fatbinary)) project->fatbinary = fatbinary;
}

static void add_gpu_include_dirs(Task *task, const Project *project, bool exact, Strings *folders) {
    Arena *arena = task->arena;
    if (project->torch.rocm_home) {
        strings_extend(arena, folders, project->torch.rocm.include_dirs);
        return;
    }
    if (exact && project->cuda_home &&
        is_file(arena_format(arena, "%s/include/cuda_runtime_api.h", project->cuda_home))) {
        ADD(arena, folders, arena_format(arena, "%s/include", project->cuda_home));
    } else if (project->toolkit.identity) {
        strings_extend(arena, folders, project->cuda_include_dirs);
        ADD(arena, folders, own_headers(task, "extension/fallback"));
    }
    const char *more = client_variable(task, "CUDA_INC_PATH"), *cudnn = client_variable(task, "CUDNN_HOME");
    if (!cudnn) cudnn = client_variable(task, "CUDNN_PATH");
    if (more) ADD(arena, folders, more);
    if (cudnn) ADD(arena, folders, arena_format(arena, "%s/include", cudnn));
}

// The fast routes always have CUDA's folders, so that one index and one precompiled header serve all extensions.
Strings system_include_dirs(Task *task, const Project *project, bool exact) {
    Strings folders = {0}, all = {0};
    strings_extend(task->arena, &all, project->torch.include_dirs);
    if (project->with_cuda || !exact) add_gpu_include_dirs(task, project, exact, &all);
    ADD(task->arena, &all, project->torch.python_include_dir);
    EACH(folder, all) {
        if (!equal(*folder, "/usr/include")) ADD(task->arena, &folders, *folder); // it would break #include_next
    }
    return folders;
}
