#include "daemon/toolchain/torch_install.h"

#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/build/source.h"

// The quoted strings in the Python list that follows `start`.
static Strings listed_after(Arena *arena, const char *text, const char *start) {
    Strings items = {0};
    const char *at = strstr(text, start), *end = at ? strchr(at, ']') : NULL;
    for (const char *closing; end && (at = strchr(at, '\'')) && (closing = strchr(at + 1, '\'')) && closing < end;
         at = closing + 1)
        ADD(arena, &items, arena_copy(arena, at + 1, (size_t)(closing - at - 1)));
    return items;
}

static json_t *inspect(Task *task, const Torch *torch, const Key *question) {
    static const char *const telling[] = {"version.py", "utils/cpp_extension.py", "lib/libc10.so",
                                          "lib/libtorch_cpu.so", "lib/libtorch_python.so"};
    Arena *arena = task->arena;
    Strings files = {0};
    for (size_t i = 0; i < COUNT(telling); i++)
        ADD(arena, &files, arena_format(arena, "%s/%s", torch->root, telling[i]));
    ADD(arena, &files, arena_format(arena, "%s/patchlevel.h", torch->python_include_dir));
    Bytes loader;
    if (!read_source(task, files.items[1], &loader)) return NULL;
    KeyBuilder key;
    key_start(&key, "PyTorch");
    EACH(file, files) key_add_fingerprint(&key, *file);
    Key identity = key_finish(&key);
    Strings cflags = listed_after(arena, loader.data, "['-fPIC', '-std=");
    json_t *answer = json_pack("{s:s,s:s,s:o,s:b}", "identity", identity.hex, "standard",
                               cflags.count > 1 ? cflags.items[1] : "-std=c++17", "nvcc_flags",
                               strings_to_json(listed_after(arena, loader.data, "COMMON_NVCC_FLAGS = [")), "names_abi",
                               strstr(loader.data, "-D_GLIBCXX_USE_CXX11_ABI=") != NULL);
    return remember_memo(task, question, answer, files);
}

bool read_torch(Task *task, Torch *torch) {
    Arena *arena = task->arena;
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
    KeyBuilder key;
    key_start(&key, "which PyTorch");
    key_add(&key, torch->root);
    key_add(&key, torch->python_include_dir);
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer && !(answer = inspect(task, torch, &question))) return false;
    if (!read_list(task, given, "abi_flags", &torch->abi_flags)) return false;
    if (get_flag(answer, "names_abi"))
        ADD(arena, &torch->abi_flags, arena_format(arena, "-D_GLIBCXX_USE_CXX11_ABI=%d", get_flag(given, "cxx11_abi")));
    const json_t *live_flags = json_object_get(given, "device_flags"); // programs edit PyTorch's list
    torch->device_flags = strings_from_json(arena, live_flags ? live_flags : json_object_get(answer, "nvcc_flags"));
    torch->standard = get_string(answer, "standard");
    torch->identity = arena_format(arena, "%s %s %s %s", get_string(answer, "identity"), torch->version,
                                   get_string_or(python, "abi", ""), strings_join(arena, torch->abi_flags, " "));
    torch->include_dir = arena_format(arena, "%s/include", torch->root);
    ADD(arena, &torch->include_dirs, torch->include_dir,
        arena_format(arena, "%s/torch/csrc/api/include", torch->include_dir));
    return true;
}

const char *find_cuda_home(Task *task, const Torch *torch) {
    const char *home = torch->cuda_home;
    if (!home) home = client_variable(task, "CUDA_HOME");
    if (!home) home = client_variable(task, "CUDA_PATH");
    if (home) return client_path(task, home);
    const char *nvcc = find_program(task, "nvcc");
    if (nvcc) return folder_of(task->arena, folder_of(task->arena, nvcc));
    return is_folder("/usr/local/cuda") ? "/usr/local/cuda" : NULL;
}
