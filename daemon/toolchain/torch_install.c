// PyTorch's paths, standard and flags move between its versions, and distributors patch them. So its own loader is
// asked, by python/describe_torch.py in a child process. That takes seconds, and is kept twice: as a cache entry under
// the contents of PyTorch's files, which can travel to other machines, and as a memo under their place.
#include "daemon/toolchain/torch_install.h"

#include <stdlib.h>

#include "build_id.h"
#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/build/step.h"
#include "daemon/toolchain/cuda_toolkit.h"

// A program that embeds Python gives its own path as the executable, and a request may give none.
const char *find_python(Task *task, const Torch *torch) {
    const char *given = get_string(json_object_get(task->request->frame.header, "python"), "executable");
    if (given && starts_with(base_name(given), "python")) return find_program(task, given);
    const char *headers = torch->python_include_dir; // PREFIX/include/python3.X
    const char *beside = find_program(task, arena_format(task->arena, "%s/../../bin/%s", headers, base_name(headers)));
    return beside ? beside : find_program(task, "python3");
}

static bool ask_loader(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Torch *torch = context;
    const char *python = find_python(task, torch);
    if (!python)
        return task_fail(task, KJIT_ERROR_REQUEST, "no Python was found that could run the PyTorch in %s", torch->root);
    const json_t *given = json_object_get(task->request->frame.header, "torch");
    Command command = {0};
    ADD(arena, &command.arguments, python, own_headers(task, "python/describe_torch.py"), torch->root);
    strings_extend(arena, &command.arguments, strings_from_json(arena, json_object_get(given, "search_path")));
    Output output;
    if (!run_command(task, &command, &output)) return false;
    const char *last_line = strrchr(output.text, '\n');
    if (!output.succeeded || !last_line)
        return task_fail(task, KJIT_ERROR_SYSTEM, "PyTorch %s in %s could not be asked for its compiler flags:\n%s",
                         torch->version, torch->root, output.text);
    product->payload = string_bytes(last_line + 1);
    return true;
}

static Key fingerprints_of(Strings files) {
    KeyBuilder key;
    key_start(&key, "PyTorch");
    key_add(&key, KJIT_PYTHON_HEADERS_ID);
    EACH(file, files) key_add_sample(&key, *file);
    return key_finish(&key);
}

static json_t *describe_loader(Task *task, const Torch *torch, Strings files) {
    Step step = {.key = fingerprints_of(files),
                 .kind = "toolchain",
                 .name = "PyTorch's flags",
                 .make = ask_loader,
                 .context = (void *)torch};
    const CacheEntry *entry = step_run(task, &step);
    Bytes text;
    if (!entry || !entry_payload(task, entry, &text)) return NULL;
    json_t *facts = arena_json(task->arena, json_loads(text.data, 0, NULL));
    if (get_string(facts, "standard")) return facts;
    task_fail(task, KJIT_ERROR_SYSTEM, "PyTorch's description of its compiler flags can't be read: %.200s", text.data);
    return NULL;
}

// Makes the folders absolute, and finds the one with PyTorch's own headers: conda keeps those outside the package.
static bool locate_headers(Task *task, const Torch *torch, json_t *facts) {
    Arena *arena = task->arena;
    Strings relative = strings_from_json(arena, json_object_get(facts, "include_dirs")), folders = {0};
    const char *own = NULL;
    EACH(folder, relative) {
        const char *path = absolute_path(arena, torch->root, *folder);
        if (starts_with(*folder, "..")) path = real_path(arena, path);
        if (!path || !is_folder(path)) continue;
        ADD(arena, &folders, path);
        if (!own && is_file(arena_format(arena, "%s/torch/extension.h", path))) own = path;
    }
    if (!own)
        return task_fail(task, KJIT_ERROR_SYSTEM, "PyTorch %s has no torch/extension.h in %s, relative to %s",
                         torch->version, strings_join(arena, relative, ", "), torch->root);
    json_object_set_new(facts, "include_dirs", strings_to_json(folders));
    json_object_set_new(facts, "include_dir", json_string(own));
    return true;
}

static json_t *inspect(Task *task, const Torch *torch, const Key *question) {
    static const char *const telling[] = {"version.py", "utils/cpp_extension.py", "lib/libc10.so",
                                          "lib/libtorch_cpu.so", "lib/libtorch_python.so"};
    Arena *arena = task->arena;
    Strings files = {0};
    for (size_t i = 0; i < COUNT(telling); i++)
        ADD(arena, &files, arena_format(arena, "%s/%s", torch->root, telling[i]));
    if (!is_file(files.items[1])) {
        task_fail(task, KJIT_ERROR_REQUEST, "%s is not PyTorch's folder: it has no %s", torch->root, telling[1]);
        return NULL;
    }
    ADD(arena, &files, arena_format(arena, "%s/patchlevel.h", torch->python_include_dir));
    json_t *facts = describe_loader(task, torch, files);
    if (!facts || !locate_headers(task, torch, facts)) return NULL;
    // In conda, pybind11 is a package of its own.
    ADD(arena, &files, arena_format(arena, "%s/pybind11/detail/common.h", get_string(facts, "include_dir")));
    Key identity = fingerprints_of(files);
    json_object_set_new(facts, "identity", json_string(identity.hex));
    return remember_memo(task, question, json_incref(facts), files);
}

static Strings list_in(Arena *arena, const json_t *object, const char *name) {
    return strings_from_json(arena, json_object_get(object, name));
}

static bool take_flags(Task *task, const json_t *given, const json_t *facts, Torch *torch) {
    Arena *arena = task->arena;
    Strings more;
    if (!read_list(task, given, "abi_flags", &more)) return false;
    torch->abi_flags = list_in(arena, facts, "abi_flags");
    EACH(flag, more) {
        if (!strings_contain(torch->abi_flags, *flag)) ADD(arena, &torch->abi_flags, *flag);
    }
    torch->device_flags = json_object_get(given, "device_flags") // programs edit PyTorch's list
                              ? list_in(arena, given, "device_flags")
                              : list_in(arena, facts, "common_nvcc_flags");
    strings_extend(arena, &torch->device_flags, list_in(arena, facts, "other_nvcc_flags"));
    torch->standard = get_string(facts, "standard");
    torch->families = list_in(arena, facts, "families");
    const json_t *rocm = json_object_get(given, "rocm");
    torch->rocm.hipcc = get_string_or(rocm, "hipcc", "hipcc");
    torch->rocm.host_flags = list_in(arena, rocm, "host_flags");
    torch->rocm.include_dirs = list_in(arena, rocm, "include_dirs");
    torch->rocm.library_dirs = list_in(arena, rocm, "library_dirs");
    return true;
}

bool read_torch(Task *task, Torch *torch) {
    const json_t *given = json_object_get(task->request->frame.header, "torch");
    const json_t *python = json_object_get(task->request->frame.header, "python");
    *torch = (Torch){.root = get_string(given, "root"),
                     .version = get_string_or(given, "version", "?"),
                     .python_include_dir = get_string(python, "include_dir"),
                     .rocm_home = get_string(given, "rocm_home"),
                     .cuda_home = get_string(given, "cuda_home"),
                     .has_cuda = get_flag(given, "has_cuda")};
    if (!torch->root || !torch->python_include_dir)
        return task_fail(task, KJIT_ERROR_REQUEST, "\"torch\" needs a \"root\", and \"python\" an \"include_dir\"");
    return inspect_torch(task, torch);
}

bool inspect_torch(Task *task, Torch *torch) {
    Arena *arena = task->arena;
    KeyBuilder key;
    key_start(&key, "which PyTorch");
    key_add(&key, KJIT_PYTHON_HEADERS_ID);
    key_add(&key, torch->root);
    key_add(&key, torch->python_include_dir);
    Key question = key_finish(&key);
    const json_t *facts = recall_memo(task, &question);
    if (!facts && !(facts = inspect(task, torch, &question))) return false;
    if (!take_flags(task, json_object_get(task->request->frame.header, "torch"), facts, torch)) return false;
    torch->identity = get_string(facts, "identity");
    torch->include_dir = get_string(facts, "include_dir");
    torch->include_dirs = list_in(arena, facts, "include_dirs");
    torch->cuda_major = (int)strtol(get_string_or(facts, "cuda", "0"), NULL, 10);
    return true;
}

// What PyTorch takes when no variable names a toolkit.
static const char *guessed_cuda_home(Task *task, const Torch *torch) {
    if (torch->cuda_home) return client_path(task, torch->cuda_home);
    const char *nvcc = find_program(task, "nvcc");
    if (nvcc) return folder_of(task->arena, folder_of(task->arena, nvcc));
    return is_folder("/usr/local/cuda") ? "/usr/local/cuda" : NULL;
}

const char *find_cuda_home(Task *task, const Torch *torch) {
    const char *named = client_variable(task, "CUDA_HOME");
    if (!named) named = client_variable(task, "CUDA_PATH");
    if (named && !torch->cuda_home) return client_path(task, named);
    const char *guess = guessed_cuda_home(task, torch); // in NVIDIA's runtime images it has no compiler
    if (guess && is_file(arena_format(task->arena, "%s/bin/nvcc", guess))) return guess;
    const char *installed = toolkit_among_packages(task, torch->cuda_major);
    return installed ? installed : guess;
}
