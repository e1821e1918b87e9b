// CUDA comes in pieces from several places: wheels, a conda environment, toolkits. All their NVRTCs are listed, best
// place first, and one is chosen. Then every place gives the headers that it has for that major version, since wheels
// leave some out.
#include "daemon/toolchain/cuda_toolkit.h"

#include <stdlib.h>

#include "daemon/build/memo.h"
#include "daemon/toolchain/compiler_inputs.h"
#include "daemon/toolchain/glob.h"

#define NVRTC_NAMES "libnvrtc.so.{[0-9][0-9],11.2}" // every CUDA 11 from 11.2 on has the latter

typedef struct {
    const char *path;
    const char *place; // a folder of packages, or a toolkit's root
    int major, minor;
} Nvrtc;

typedef struct {
    Arena *arena;
    Strings package_dirs, roots;
    LIST(Nvrtc) nvrtcs;
    Strings include_dirs;
    Strings evidence; // a change in any of these may change the answer
} Search;

static int number_after(const char *text, const char *mark) {
    const char *found = strstr(text, mark);
    return found ? (int)strtol(found + strlen(mark) + strcspn(found + strlen(mark), "0123456789\n"), NULL, 10) : 0;
}

static int number_in_file(Arena *arena, const char *path, const char *mark) {
    Bytes text;
    return arena_read_file(arena, path, 4 << 20, &text) ? number_after(text.data, mark) : 0;
}

static Strings package_dirs_of(Task *task) {
    Strings folders = strings_from_json(task->arena, json_object_get(task->request->frame.header, "package_dirs"));
    EACH(folder, folders) *folder = client_path(task, *folder);
    return folders;
}

// The environment whose lib/python3.X/site-packages this is, activated or not.
static const char *conda_prefix_of(Arena *arena, const char *packages) {
    const char *prefix = real_path(arena, arena_format(arena, "%s/../../..", packages));
    return prefix && is_folder(arena_format(arena, "%s/conda-meta", prefix)) ? prefix : NULL;
}

const char *toolkit_among_packages(Task *task, int major) {
    Arena *arena = task->arena;
    Strings package_dirs = package_dirs_of(task), homes = {0};
    EACH(folder, package_dirs)
        ADD(arena, &homes, arena_format(arena, "%s/nvidia/cu%d", *folder, major), conda_prefix_of(arena, *folder));
    EACH(home, homes) {
        if (is_file(arena_format(arena, "%s/bin/nvcc", *home))) return *home;
    }
    return NULL;
}

static void add_named_root(Task *task, const char *variable, Strings *roots) {
    if (client_variable(task, variable)) ADD(task->arena, roots, client_path(task, client_variable(task, variable)));
}

Strings cuda_toolkit_roots(Task *task) {
    Arena *arena = task->arena;
    Strings roots = {0}, path = strings_split(arena, client_variable(task, "PATH"), ':');
    add_named_root(task, "CUDA_HOME", &roots);
    add_named_root(task, "CUDA_PATH", &roots);
    EACH(folder, path) {
        const char *nvcc = real_path(arena, arena_format(arena, "%s/nvcc", client_path(task, *folder)));
        if (nvcc) ADD(arena, &roots, folder_of(arena, folder_of(arena, nvcc)));
    }
    add_named_root(task, "CONDA_PREFIX", &roots);
    ADD(arena, &roots, "/usr/local/cuda", "/opt/cuda", "/usr");
    return roots;
}

// ---- choosing NVRTC

// Only the name of the builtins library holds the minor version. Within one place, the later version comes first.
static void list_nvrtcs(Search *search, const char *place, const char *pattern) {
    Arena *arena = search->arena;
    Strings paths = glob_below(arena, place, pattern);
    size_t first = search->nvrtcs.count;
    EACH(path, paths) {
        Nvrtc found = {*path, place, number_after(base_name(*path), ".so."), 0};
        const char *start = arena_format(arena, "libnvrtc-builtins.so.%d.", found.major);
        Strings builtins = glob_below(arena, folder_of(arena, *path), arena_format(arena, "%s*", start));
        if (builtins.count) found.minor = number_after(base_name(builtins.items[0]), start);
        PUSH(arena, &search->nvrtcs, found);
        ADD(arena, &search->evidence, *path);
        Nvrtc *best = &search->nvrtcs.items[first];
        if (found.major <= best->major) continue;
        search->nvrtcs.items[search->nvrtcs.count - 1] = *best;
        *best = found;
    }
}

static void list_all_nvrtcs(Search *search) {
    Arena *arena = search->arena;
    EACH(folder, search->package_dirs) {
        ADD(arena, &search->evidence, arena_format(arena, "%s/nvidia", *folder),
            arena_format(arena, "%s/triton", *folder));
        strings_extend(arena, &search->evidence, glob_below(arena, *folder, "nvidia/cu[0-9]*/lib"));
        list_nvrtcs(search, *folder, "nvidia/cu*/lib/" NVRTC_NAMES);
    }
    EACH(root, search->roots) {
        ADD(arena, &search->evidence, arena_format(arena, "%s/bin/nvcc", *root), arena_format(arena, "%s/lib", *root),
            arena_format(arena, "%s/lib64", *root));
        list_nvrtcs(search, *root, "{lib64,lib,lib/*-linux-gnu}/" NVRTC_NAMES);
    }
}

// torch/version.py is a generated list of constants. Importing PyTorch would make a kernel's first compile far slower.
static int major_of_torch(Search *search) {
    EACH(folder, search->package_dirs) {
        const char *path = arena_format(search->arena, "%s/torch/version.py", *folder);
        ADD(search->arena, &search->evidence, path);
        if (is_file(path)) return number_in_file(search->arena, path, "\ncuda");
    }
    return 0;
}

static const Nvrtc *first_of_major(const Search *search, int major) {
    EACH(nvrtc, search->nvrtcs) {
        if (nvrtc->major == major) return nvrtc;
    }
    return search->nvrtcs.items;
}

static const Nvrtc *newest(const Search *search) {
    const Nvrtc *best = search->nvrtcs.items;
    EACH(nvrtc, search->nvrtcs) {
        if (nvrtc->major * 100 + nvrtc->minor > best->major * 100 + best->minor) best = nvrtc;
    }
    return best;
}

// ---- gathering headers

static void take_headers(Search *search, Strings folders) {
    Arena *arena = search->arena;
    EACH(folder, folders) {
        const char *real = real_path(arena, *folder);
        if (!real || strings_contain(search->include_dirs, real)) continue;
        ADD(arena, &search->include_dirs, real);
        const char *cccl = arena_format(arena, "%s/cccl", real);
        if (is_folder(cccl)) ADD(arena, &search->include_dirs, cccl);
    }
}

// From CUDA 13 on, the wheels share one folder.
static void take_headers_of_wheels(Search *search, const char *packages, int major) {
    const char *pattern = major >= 13 ? arena_format(search->arena, "nvidia/cu%d/include", major)
                                      : "nvidia/cu{da_runtime,da_cccl,da_nvcc,rand,blas,sparse,solver}/include";
    take_headers(search, glob_below(search->arena, packages, pattern));
}

static void take_headers_of_toolkit(Search *search, const char *root, int major) {
    Strings folders = glob_below(search->arena, root, "{include,targets/*/include}");
    EACH(folder, folders) {
        const char *header = arena_format(search->arena, "%s/cuda_runtime_api.h", *folder);
        ADD(search->arena, &search->evidence, header);
        if (number_in_file(search->arena, header, "#define CUDART_VERSION") / 1000 == major)
            take_headers(search, (Strings){folder, 1, 0});
    }
}

// PyTorch brings Triton, whose wheel has the crt/ headers that <mma.h> needs.
static void borrow_from_triton(Search *search) {
    EACH(folder, search->include_dirs) {
        if (is_file(arena_format(search->arena, "%s/crt/mma.h", *folder))) return;
    }
    EACH(folder, search->package_dirs)
        take_headers(search, glob_below(search->arena, *folder, "triton/backends/nvidia/include"));
}

static void gather_headers(Search *search, const Nvrtc *nvrtc) {
    if (strings_contain(search->package_dirs, nvrtc->place))
        take_headers_of_wheels(search, nvrtc->place, nvrtc->major);
    else
        take_headers_of_toolkit(search, nvrtc->place, nvrtc->major);
    EACH(root, search->roots) take_headers_of_toolkit(search, *root, nvrtc->major);
    borrow_from_triton(search);
}

// Each part of CUDA can be installed, or be of another version, by itself: so every folder's every part counts, by the
// headers that hold its version. Paths don't count, so that two machines with the same packages share their caches.
static Key identify(Search *search, const Nvrtc *nvrtc) {
    static const char parts[] =
        "{cuda.h,cuda_runtime_api.h,cuda_fp16.h,crt/host_config.h,crt/host_defines.h,nv/target,{cub,thrust}/version.*h,"
        "cuda/std/{__cccl/version.h,detail/__config},curand.h,cublas_api.h,cusparse.h,cusolver_common.h,cufft.h,"
        "cudnn_version.h,nccl.h}";
    Arena *arena = search->arena;
    KeyBuilder key;
    key_start(&key, "CUDA toolkit");
    key_add_fingerprint(&key, nvrtc->path);
    Strings builtins = glob_below(arena, folder_of(arena, nvrtc->path),
                                  arena_format(arena, "libnvrtc-builtins.so.%d.%d", nvrtc->major, nvrtc->minor));
    EACH(library, builtins) key_add_fingerprint(&key, *library);
    strings_extend(arena, &search->evidence, builtins);
    EACH(folder, search->include_dirs) {
        Strings headers = glob_below(arena, *folder, parts);
        key_add_number(&key, (long long)headers.count);
        EACH(header, headers) {
            key_add(&key, path_below(*header, *folder));
            key_add_fingerprint(&key, *header);
        }
        ADD(arena, &search->evidence, *folder);
        strings_extend(arena, &search->evidence, headers);
    }
    return key_finish(&key);
}

// ---- the answer

static Strings without_repeats(Arena *arena, Strings all) {
    Strings once = {0};
    EACH(item, all) {
        if (!strings_contain(once, *item)) ADD(arena, &once, *item);
    }
    return once;
}

static json_t *search_everywhere(Task *task, bool wants_newest, const Key *question) {
    Arena *arena = task->arena;
    Search search = {.arena = arena, .package_dirs = package_dirs_of(task)};
    EACH(folder, search.package_dirs) ADD(arena, &search.roots, conda_prefix_of(arena, *folder));
    strings_extend(arena, &search.roots, cuda_toolkit_roots(task));
    search.roots = without_repeats(arena, search.roots);
    list_all_nvrtcs(&search);
    if (!search.nvrtcs.count) {
        task_fail(task, KJIT_ERROR_SYSTEM,
                  "NVRTC was not found %sunder %s: install a CUDA toolkit and set CUDA_HOME, or use kjit from a "
                  "Python that has a CUDA build of PyTorch, or pip install \"kjit[cuda13]\" or \"kjit[cuda12]\"",
                  search.package_dirs.count ? "in Python's packages or " : "", strings_join(arena, search.roots, ", "));
        return NULL;
    }
    int torch_major = major_of_torch(&search);
    const Nvrtc *nvrtc = wants_newest ? newest(&search) : first_of_major(&search, torch_major);
    gather_headers(&search, nvrtc);
    Key identity = identify(&search, nvrtc);
    json_t *answer = json_pack("{s:s,s:o,s:s,s:i,s:i,s:i}", "nvrtc", nvrtc->path, "include_dirs",
                               strings_to_json(search.include_dirs), "identity", identity.hex, "major", nvrtc->major,
                               "minor", nvrtc->minor, "torch_major", torch_major);
    return remember_memo(task, question, answer, without_repeats(arena, search.evidence));
}

static const json_t *look_up(Task *task, bool wants_newest, CudaToolkit *out) {
    static const char *const variables[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PATH"};
    Strings package_dirs;
    if (!read_list(task, task->request->frame.header, "package_dirs", &package_dirs)) return NULL;
    KeyBuilder key;
    key_start(&key, wants_newest ? "the newest CUDA" : "the CUDA to use");
    key_add_strings(&key, package_dirs);
    for (size_t i = 0; i < COUNT(variables); i++) key_add(&key, client_variable(task, variables[i]));
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer && !(answer = search_everywhere(task, wants_newest, &question))) return NULL;
    *out = (CudaToolkit){
        get_string(answer, "nvrtc"), strings_from_json(task->arena, json_object_get(answer, "include_dirs")),
        get_string(answer, "identity"), (int)get_integer(answer, "major"), (int)get_integer(answer, "minor")};
    out->identity = identity_with_headers(task, out->identity, out->include_dirs);
    return out->identity ? answer : NULL;
}

bool find_cuda_toolkit(Task *task, CudaToolkit *out) {
    const json_t *answer = look_up(task, false, out);
    int torch_major = (int)get_integer(answer, "torch_major");
    if (torch_major && torch_major != out->major)
        add_notice(task, "PyTorch is for CUDA %d, and no NVRTC of that version was found, so %s is used", torch_major,
                   out->nvrtc);
    return answer;
}

bool find_cuda_toolkit_for_torch(Task *task, int torch_major, CudaToolkit *out) {
    if (!look_up(task, false, out)) return false;
    if (out->major != torch_major)
        return task_fail(task, KJIT_ERROR_SYSTEM, "PyTorch is for CUDA %d, and the NVRTC that was found is %d.%d",
                         torch_major, out->major, out->minor);
    return out->major * 100 + out->minor >= 1201 ||
           task_fail(task, KJIT_ERROR_SYSTEM, "NVRTC is %d.%d, and the fast routes need 12.1 or later", out->major,
                     out->minor);
}

bool find_newest_cuda_toolkit(Task *task, CudaToolkit *out) { return look_up(task, true, out); }
