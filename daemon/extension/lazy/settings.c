#include "daemon/extension/lazy/settings.h"

static const char *const MEMBERS[] = {"name", "torch", "python", "gpus", "package_dirs", "cuda_cflags"};

// The parts of a compiler's command that PyTorch or nvcc takes from a variable.
static const struct {
    const char *member, *variable;
} CHOICES[] = {
    {"host_compiler", "CXX"},
    {"nvcc_host_compiler", "CC"},
    {"nvcc_ccbin", "NVCC_CCBIN"},
    {"nvcc", "PYTORCH_NVCC"},
    {"nvcc_first_flags", "NVCC_PREPEND_FLAGS"},
    {"nvcc_last_flags", "NVCC_APPEND_FLAGS"},
    {"hipcc_last_flags", "HIPCC_COMPILE_FLAGS_APPEND"},
    {"toolkit", "CUDA_HOME"},
    {"second_toolkit", "CUDA_PATH"},
    {"conda_toolkit", "CONDA_PREFIX"},
    {"cuda_headers", "CUDA_INC_PATH"},
    {"cudnn", "CUDNN_HOME"},
    {"second_cudnn", "CUDNN_PATH"},
    {"architectures", "TORCH_CUDA_ARCH_LIST"},
    {"target", "KJIT_TARGET"},
};

// A null value removes the member.
static void set_member(json_t *object, const char *name, json_t *value) {
    json_object_del(object, name);
    if (value) json_object_set(object, name, value);
}

// The folders of the client's PATH that hold a compiler, or else those that don't. Each folder with one counts, as a
// wrapper such as ccache goes on to the next.
static Strings path_folders(Task *task, bool with_compilers) {
    Arena *arena = task->arena;
    Strings path = strings_split(arena, client_variable(task, "PATH"), ':'), programs = {0}, chosen = {0};
    ADD(arena, &programs, "nvcc", "c++", "gcc");
    strings_extend(arena, &programs, strings_split(arena, client_variable(task, "CXX"), ' '));
    strings_extend(arena, &programs, strings_split(arena, client_variable(task, "CC"), ' '));
    EACH(entry, path) {
        const char *folder = client_path(task, *entry);
        bool has_compiler = false;
        EACH(program, programs) has_compiler |= is_file(arena_format(arena, "%s/%s", folder, *program));
        if (has_compiler == with_compilers && !strings_contain(chosen, folder)) ADD(arena, &chosen, folder);
    }
    return chosen;
}

// sys.path is the builder's own. Importing PyTorch needs only the folders of installed packages.
static json_t *without_search_path(Task *task, const json_t *torch) {
    json_t *copy = json_deep_copy(torch);
    Strings path = strings_from_json(task->arena, json_object_get(torch, "search_path")), installed = {0};
    EACH(folder, path) {
        if (one_of(base_name(*folder), "site-packages dist-packages")) ADD(task->arena, &installed, *folder);
    }
    json_object_set_new(copy, "search_path", strings_to_json(installed));
    return copy;
}

json_t *lazy_settings(Task *task) {
    const json_t *header = task->request->frame.header, *variables = json_object_get(header, "env");
    json_t *settings = arena_json(task->arena, json_object());
    for (size_t i = 0; i < COUNT(MEMBERS); i++) set_member(settings, MEMBERS[i], json_object_get(header, MEMBERS[i]));
    for (size_t i = 0; i < COUNT(CHOICES); i++)
        set_member(settings, CHOICES[i].member, json_object_get(variables, CHOICES[i].variable));
    json_object_set_new(settings, "torch", without_search_path(task, json_object_get(header, "torch")));
    json_object_set_new(settings, "compiler_dirs", strings_to_json(path_folders(task, true)));
    return settings;
}

bool adopt_lazy_settings(Task *task, const json_t *settings) {
    json_t *header = task->request->frame.header, *variables = json_object_get(header, "env");
    if (!json_is_object(settings))
        return task_fail(task, KJIT_ERROR_REQUEST, "this lazy build is of a later kjit: upgrade, or build it again");
    for (size_t i = 0; i < COUNT(MEMBERS); i++) set_member(header, MEMBERS[i], json_object_get(settings, MEMBERS[i]));
    for (size_t i = 0; i < COUNT(CHOICES); i++)
        set_member(variables, CHOICES[i].variable, json_object_get(settings, CHOICES[i].member));
    // The build's compilers, and then this process's other programs, which a wrapper script may need.
    Strings path = strings_from_json(task->arena, json_object_get(settings, "compiler_dirs"));
    strings_extend(task->arena, &path, path_folders(task, false));
    json_object_set_new(variables, "PATH", json_string(strings_join(task->arena, path, ":")));
    // The recipe's text has all of the user's headers in it.
    json_object_del(variables, "CPATH");
    json_object_del(variables, "CPLUS_INCLUDE_PATH");
    json_object_set_new(header, "sources", json_pack("[{s:s,s:s}]", "path", "/kernels.cu", "text", ""));
    return true;
}
