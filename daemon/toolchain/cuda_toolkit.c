#include "daemon/toolchain/cuda_toolkit.h"

#include <stdlib.h>

#include "daemon/build/memo.h"
#include "daemon/toolchain/glob.h"

typedef struct {
    Task *task;
    CudaToolkit found;
    Strings evidence;
} Search;

static int number_after(const char *text, const char *mark) {
    const char *found = strstr(text, mark);
    return found ? (int)strtol(found + strlen(mark) + strcspn(found + strlen(mark), "0123456789\n"), NULL, 10) : 0;
}

static int number_in_file(Arena *arena, const char *path, const char *mark) {
    Bytes text;
    return arena_read_file(arena, path, 4 << 20, &text) ? number_after(text.data, mark) : 0;
}

static void take_library(Search *search, Strings candidates, int wanted_major) {
    EACH(path, candidates) {
        int major = number_after(base_name(*path), ".so.");
        if (major > search->found.major && (!wanted_major || major == wanted_major))
            search->found = (CudaToolkit){.nvrtc = *path, .major = major};
    }
    if (!search->found.nvrtc) return;
    Arena *arena = search->task->arena;
    const char *start = arena_format(arena, "libnvrtc-builtins.so.%d.", search->found.major);
    Strings builtins = glob_below(arena, folder_of(arena, search->found.nvrtc), arena_format(arena, "%s*", start));
    if (builtins.count) search->found.minor = number_after(builtins.items[0], start);
}

static void take_headers(Search *search, Strings folders) {
    Arena *arena = search->task->arena;
    EACH(folder, folders) {
        const char *real = arena_own(arena, free, realpath(*folder, NULL));
        if (!real || strings_contain(search->found.include_dirs, real)) continue;
        ADD(arena, &search->found.include_dirs, real);
        const char *cccl = arena_format(arena, "%s/cccl", real);
        if (is_folder(cccl)) ADD(arena, &search->found.include_dirs, cccl);
    }
}

static void search_wheels(Search *search, const char *packages) {
    Arena *arena = search->task->arena;
    const char *wheels = arena_format(arena, "%s/nvidia", packages);
    ADD(arena, &search->evidence, wheels);
    if (!is_folder(wheels)) return;
    int torch_major = number_in_file(arena, arena_format(arena, "%s/torch/version.py", packages), "\ncuda");
    take_library(search, glob_below(arena, wheels, "cu*/lib/libnvrtc.so.[0-9][0-9]"), torch_major);
    ADD(arena, &search->evidence, arena_format(arena, "%s/triton", packages));
    if (search->found.major >= 13)
        take_headers(search, glob_below(arena, wheels, arena_format(arena, "cu%d/include", search->found.major)));
    else if (search->found.nvrtc)
        take_headers(search,
                     glob_below(arena, wheels, "cu{da_runtime,da_cccl,da_nvcc,rand,blas,sparse,solver}/include"));
}

// A toolkit of the same major version also supplies the headers that wheels leave out.
static void search_toolkit(Search *search, const char *root) {
    Arena *arena = search->task->arena;
    ADD(arena, &search->evidence, arena_format(arena, "%s/bin/nvcc", root));
    if (!search->found.nvrtc)
        take_library(search, glob_below(arena, root, "{lib64,lib,lib/*-linux-gnu}/libnvrtc.so.[0-9][0-9]"), 0);
    Strings folders = glob_below(arena, root, "{include,targets/*/include}");
    EACH(folder, folders) {
        int version =
            number_in_file(arena, arena_format(arena, "%s/cuda_runtime_api.h", *folder), "#define CUDART_VERSION");
        if (version && version / 1000 == search->found.major) take_headers(search, (Strings){folder, 1, 0});
    }
}

// PyTorch brings Triton, whose wheel has the crt/ headers that <mma.h> needs.
static void borrow_from_triton(Search *search, Strings package_dirs) {
    Arena *arena = search->task->arena;
    EACH(folder, search->found.include_dirs) {
        if (is_file(arena_format(arena, "%s/crt/mma.h", *folder))) return;
    }
    EACH(folder, package_dirs)
        take_headers(search, glob_below(arena, client_path(search->task, *folder), "triton/backends/nvidia/include"));
}

Strings cuda_toolkit_roots(Task *task) {
    Strings roots = {0}, path = strings_split(task->arena, client_variable(task, "PATH"), ':');
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH"};
    for (size_t i = 0; i < COUNT(variables); i++)
        if (client_variable(task, variables[i]))
            ADD(task->arena, &roots, client_path(task, client_variable(task, variables[i])));
    EACH(folder, path) {
        const char *nvcc = arena_own(task->arena, free, realpath(arena_format(task->arena, "%s/nvcc", *folder), NULL));
        if (nvcc) ADD(task->arena, &roots, folder_of(task->arena, folder_of(task->arena, nvcc)));
    }
    ADD(task->arena, &roots, "/usr/local/cuda", "/opt/cuda", "/usr");
    return roots;
}

static Key identify(Search *search) {
    static const char *const versioned[] = {"cuda_runtime_api.h", "cuda_fp16.h", "crt/host_defines.h",
                                            "cuda/std/__cccl/version.h"};
    Arena *arena = search->task->arena;
    KeyBuilder key;
    key_start(&key, "CUDA toolkit");
    key_add_fingerprint(&key, search->found.nvrtc);
    ADD(arena, &search->evidence, search->found.nvrtc);
    strings_extend(arena, &search->evidence, search->found.include_dirs);
    for (size_t i = 0; i < COUNT(versioned); i++) {
        EACH(folder, search->found.include_dirs) {
            const char *path = arena_format(arena, "%s/%s", *folder, versioned[i]);
            if (!is_file(path)) continue;
            key_add_fingerprint(&key, path);
            ADD(arena, &search->evidence, path);
            break;
        }
    }
    return key_finish(&key);
}

static json_t *search_everywhere(Task *task, Strings package_dirs, const Key *question) {
    Search search = {.task = task};
    EACH(folder, package_dirs) {
        if (!search.found.nvrtc) search_wheels(&search, client_path(task, *folder));
    }
    Strings roots = cuda_toolkit_roots(task);
    EACH(root, roots) search_toolkit(&search, *root);
    if (!search.found.nvrtc) {
        task_fail(task, KJIT_ERROR_SYSTEM,
                  "NVRTC was not found %sunder %s: install a CUDA toolkit and set CUDA_HOME, or use kjit from a "
                  "Python that has a CUDA build of PyTorch",
                  package_dirs.count ? "in Python's packages or " : "", strings_join(task->arena, roots, ", "));
        return NULL;
    }
    borrow_from_triton(&search, package_dirs);
    Key identity = identify(&search);
    json_t *answer = json_pack("{s:s,s:o,s:s,s:i,s:i}", "nvrtc", search.found.nvrtc, "include_dirs",
                               strings_to_json(search.found.include_dirs), "identity", identity.hex, "major",
                               search.found.major, "minor", search.found.minor);
    return remember_memo(task, question, answer, search.evidence);
}

bool find_cuda_toolkit(Task *task, CudaToolkit *out) {
    Strings package_dirs;
    if (!read_list(task, task->request->frame.header, "package_dirs", &package_dirs)) return false;
    KeyBuilder key;
    key_start(&key, "where CUDA is");
    key_add_strings(&key, package_dirs);
    key_add(&key, client_variable(task, "CUDA_HOME"));
    key_add(&key, client_variable(task, "CUDA_PATH"));
    key_add(&key, client_variable(task, "PATH"));
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer && !(answer = search_everywhere(task, package_dirs, &question))) return false;
    *out = (CudaToolkit){
        get_string(answer, "nvrtc"), strings_from_json(task->arena, json_object_get(answer, "include_dirs")),
        get_string(answer, "identity"), (int)get_integer(answer, "major"), (int)get_integer(answer, "minor")};
    return true;
}
