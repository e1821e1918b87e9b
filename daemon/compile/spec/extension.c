#include "daemon/compile/spec/extension.h"

#include <ctype.h>
#include <stdlib.h>

#include "cache/inputs.h"
#include "daemon/build/source.h"
#include "daemon/compile/spec/architectures.h"
#include "daemon/compile/spec/cuda_flags.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"

enum { MAX_SOURCES = 2000, MAX_NAME_BYTES = 200 };

static const char CXX_SUFFIXES[] = ".cpp .cc .cxx .c .C .c++ .cp .CPP"; // as c++ takes them

const char *const ROUTE_NAMES[ROUTE_COUNT] = {"lean", "full", "exact"};

static bool read_name(Task *task, Extension *extension) {
    if (!read_text(task, task->request->frame.header, "name", &extension->name)) return false;
    const char *name = extension->name ? extension->name : "";
    if (*name && strlen(name) <= MAX_NAME_BYTES && !strpbrk(name, "/ \t\n\"'\\")) return true;
    return task_fail(task, KJIT_ERROR_REQUEST,
                     "\"%.60s\" can't be an extension's name, which is also a file's and a macro's value", name);
}

static bool read_sources(Task *task, Extension *extension) {
    const json_t *list = json_object_get(task->request->frame.header, "sources");
    if (!json_array_size(list) || json_array_size(list) > MAX_SOURCES)
        return task_fail(task, KJIT_ERROR_REQUEST, "an extension needs from 1 to %d sources", MAX_SOURCES);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *given = json_array_get(list, i), *text = json_object_get(given, "text");
        if (!get_string(given, "path")) return task_fail(task, KJIT_ERROR_REQUEST, "a source needs a \"path\"");
        Source source = {.path = client_path(task, get_string(given, "path"))};
        if (json_is_string(text)) {
            source.text = (Bytes){(char *)json_string_value(text), json_string_length(text)};
            source.preamble = get_string_or(given, "preamble", "");
        }
        if (!(source.preamble ? clean_source : read_source)(task, source.path, &source.text)) return false;
        source.is_cuda = ends_with(source.path, ".cu") || ends_with(source.path, ".cuh") ||
                         (extension->torch.rocm_home && ends_with(source.path, ".hip"));
        const char *suffix = strrchr(source.path, '.');
        source.is_foreign = !source.is_cuda && !(suffix && one_of(suffix, CXX_SUFFIXES));
        bool repeated = false;
        EACH(earlier, extension->sources) repeated |= equal(earlier->path, source.path);
        if (!repeated) PUSH(task->arena, &extension->sources, source);
    }
    const json_t *with_cuda = json_object_get(task->request->frame.header, "with_cuda");
    extension->with_cuda = json_is_true(with_cuda);
    EACH(source, extension->sources) {
        if (source->is_cuda && json_is_false(with_cuda))
            return task_fail(task, KJIT_ERROR_COMPILE, "%s is a CUDA source, but with_cuda is False", source->path);
        extension->with_cuda |= source->is_cuda;
    }
    return true;
}

// It becomes part of PyInit_NAME, so the compiler's complaint would be about a line that doesn't show it.
static bool check_module_name(Task *task, const Extension *extension) {
    const char *at = extension->name;
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '$' || (*at & 0x80)) at++;
    EACH(source, extension->sources) {
        if (*at && strstr(source->text.data, "PYBIND11_MODULE(TORCH_EXTENSION_NAME"))
            return task_fail(
                task, KJIT_ERROR_COMPILE,
                "a module's name must be an identifier, and \"%s\" has a '%c': use letters, digits and underscores",
                extension->name, *at);
    }
    return true;
}

static bool read_routes(Task *task, Extension *extension) {
    const char *only = client_variable(task, "KJIT_ROUTE");
    if (only && !one_of(only, "lean full exact"))
        return task_fail(task, KJIT_ERROR_REQUEST, "KJIT_ROUTE must be lean, full or exact, not \"%.60s\"", only);
    for (int route = 0; route < ROUTE_COUNT; route++)
        extension->allows[route] = !only || equal(only, ROUTE_NAMES[route]);
    const char *forced = client_variable(task, "KJIT_DEVICE_COMPILER"), *strict = client_variable(task, "KJIT_STRICT");
    if (forced && !one_of(forced, "nvrtc nvcc"))
        return task_fail(task, KJIT_ERROR_REQUEST, "KJIT_DEVICE_COMPILER must be nvrtc or nvcc, not \"%.60s\"", forced);
    if (forced) extension->device_compiler = equal(forced, "nvcc") ? DEVICE_NVCC : DEVICE_NVRTC;
    extension->is_strict = strict && !equal(strict, "0");
    return true;
}

// PyTorch's loader runs compilers in the build folder, and MAX_JOBS at a time.
static bool adopt_loader_settings(Task *task, Extension *extension) {
    json_t *header = task->request->frame.header;
    if (!read_text(task, header, "build_dir", &extension->build_dir)) return false;
    extension->build_dir = client_path(task, extension->build_dir ? extension->build_dir : ".");
    EACH(folder, extension->include_dirs) *folder = client_path(task, *folder);
    if (!extension->is_portable) json_object_set_new(header, "cwd", json_string(extension->build_dir));
    const char *jobs = client_variable(task, "MAX_JOBS");
    long limit = jobs && !client_variable(task, "KJIT_JOBS") ? strtol(jobs, NULL, 10) : 0;
    if (limit > 0 && limit < 100000) task->request->job_limit = (int)limit;
    return true;
}

bool has_cuda_sources(const Extension *extension) {
    EACH(source, extension->sources) {
        if (source->is_cuda) return true;
    }
    return false;
}

static bool find_gpu_tools(Task *task, Extension *extension) {
    if (extension->with_cuda && !extension->torch.has_cuda && !extension->torch.rocm_home)
        return task_fail(task, KJIT_ERROR_COMPILE, "PyTorch %s is built without CUDA, which this extension needs",
                         extension->torch.version);
    if (extension->torch.has_cuda &&
        !find_cuda_toolkit_for_torch(task, extension->torch.cuda_major, &extension->toolkit)) {
        extension->toolkit = (CudaToolkit){0};
        extension->why_no_toolkit = task->failure.message;
    }
    const char *home = find_cuda_home(task, &extension->torch);
    find_installed_dirs(task, extension, home);
    if (!extension->with_cuda) return true;
    extension->cuda_home = home;
    const char *fatbinary =
        arena_format(task->arena, "%s/bin/fatbinary", extension->cuda_home ? extension->cuda_home : "");
    if (extension->cuda_home && is_file(fatbinary)) extension->fatbinary = fatbinary;
    return !has_cuda_sources(extension) || choose_architectures(task, extension, &extension->architectures);
}

bool read_extension(Task *task, Extension *extension) {
    const json_t *header = task->request->frame.header;
    *extension = (Extension){.output = get_string(header, "output"),
                             .gpus = strings_from_json(task->arena, json_object_get(header, "gpus")),
                             .warms_full = get_flag(header, "full"),
                             .is_standalone = get_flag(header, "standalone"),
                             .is_portable = get_flag(header, "portable"),
                             .has_unasked_debugging = get_flag(header, "unasked_debugging"),
                             .limits_python_api = get_flag(header, "limited_api")};
    return read_name(task, extension) && read_routes(task, extension) && read_torch(task, &extension->torch) &&
           read_sources(task, extension) && check_module_name(task, extension) &&
           read_list(task, header, "cflags", &extension->cflags) &&
           read_list(task, header, "cuda_cflags", &extension->cuda_cflags) &&
           read_list(task, header, "ldflags", &extension->ldflags) &&
           read_list(task, header, "cuda_dlink_flags", &extension->dlink_flags) &&
           read_list(task, header, "include_dirs", &extension->include_dirs) &&
           find_host_compiler(task, (Strings){0}, &extension->compiler) && find_gpu_tools(task, extension) &&
           adopt_loader_settings(task, extension) && sort_cpp_flags(task, extension) &&
           sort_cuda_flags(task, extension, has_cuda_sources(extension));
}

Strings source_roots(Arena *arena, const Extension *extension, const Source *source) {
    Strings roots = {0};
    ADD(arena, &roots, folder_of(arena, source->path));
    strings_extend(arena, &roots, flags_of(extension, source)->include_dirs);
    strings_extend(arena, &roots, flags_of(extension, source)->late_dirs);
    return roots;
}

void key_add_relocated(Arena *arena, KeyBuilder *key, Strings flags, Strings roots) {
    key_add_number(key, (long long)flags.count);
    EACH(flag, flags) {
        const char *text = *flag; // only as a whole include folder: anywhere else the name may reach the output
        EACH(root, roots) {
            if (equal(*flag + (starts_with(*flag, "-I") ? 2 : 0), *root) &&
                (**flag == '-' || (flag > flags.items && one_of(flag[-1], "-I -isystem"))))
                text = arena_format(arena, "\nroot %td", root - roots.items);
        }
        key_add(key, text);
    }
}

void inherit_inputs(Arena *arena, Product *product, const json_t *inputs, Strings roots) {
    json_t *moved = arena_json(arena, json_object()), *state;
    const json_t *old_roots = json_object_get(inputs, "roots");
    const char *path;
    json_object_foreach(json_object_get(inputs, "files"), path, state) {
        bool below_a_root = false;
        for (size_t i = 0; i < roots.count && string_at(old_roots, i); i++) {
            const char *rest = path_below(path, string_at(old_roots, i));
            if (rest) json_object_set(moved, arena_format(arena, "%s/%s", roots.items[i], rest), state);
            below_a_root |= rest != NULL;
        }
        if (!below_a_root) json_object_set(moved, path, state);
    }
    const json_t *all = arena_json(arena, json_pack("{s:O,s:b}", "files", moved, "pinned", get_flag(inputs, "pinned")));
    product->is_transient |= !inputs_add_all(product->inputs, all);
}
