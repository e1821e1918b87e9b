#include "daemon/extension/loader/extension.h"

#include <ctype.h>
#include <stdlib.h>

#include "daemon/build/source.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/extension/loader/architectures.h"
#include "daemon/extension/loader/commands.h"

enum { MAX_SOURCES = 2000, MAX_NAME_BYTES = 200 };

static const char CXX_SUFFIXES[] = ".cpp .cc .cxx .c .C .c++ .cp .CPP"; // as c++ takes them

static bool read_name(Task *task, Extension *extension) {
    if (!read_text(task, task->request->frame.header, "name", &extension->project.name)) return false;
    const char *name = extension->project.name ? extension->project.name : "";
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
                         (extension->project.torch.rocm_home && ends_with(source.path, ".hip"));
        const char *suffix = strrchr(source.path, '.');
        source.is_foreign = !source.is_cuda && !(suffix && one_of(suffix, CXX_SUFFIXES));
        bool repeated = false;
        EACH(earlier, extension->project.sources) repeated |= equal(earlier->path, source.path);
        if (!repeated) PUSH(task->arena, &extension->project.sources, source);
    }
    const json_t *with_cuda = json_object_get(task->request->frame.header, "with_cuda");
    extension->project.with_cuda = json_is_true(with_cuda);
    EACH(source, extension->project.sources) {
        if (source->is_cuda && json_is_false(with_cuda))
            return task_fail(task, KJIT_ERROR_COMPILE, "%s is a CUDA source, but with_cuda is False", source->path);
        extension->project.with_cuda |= source->is_cuda;
    }
    return true;
}

// It becomes part of PyInit_NAME, so the compiler's complaint would be about a line that doesn't show it.
static bool check_module_name(Task *task, const Extension *extension) {
    const char *at = extension->project.name;
    while (isalnum((unsigned char)*at) || *at == '_' || *at == '$' || (*at & 0x80)) at++;
    EACH(source, extension->project.sources) {
        if (*at && strstr(source->text.data, "PYBIND11_MODULE(TORCH_EXTENSION_NAME"))
            return task_fail(
                task, KJIT_ERROR_COMPILE,
                "a module's name must be an identifier, and \"%s\" has a '%c': use letters, digits and underscores",
                extension->project.name, *at);
    }
    return true;
}

// PyTorch's loader runs compilers in the build folder, and MAX_JOBS at a time.
static bool adopt_loader_settings(Task *task, Extension *extension) {
    json_t *header = task->request->frame.header;
    if (!read_text(task, header, "build_dir", &extension->build_dir)) return false;
    extension->build_dir = client_path(task, extension->build_dir ? extension->build_dir : ".");
    EACH(folder, extension->project.include_dirs) *folder = client_path(task, *folder);
    if (!extension->project.is_portable) json_object_set_new(header, "cwd", json_string(extension->build_dir));
    const char *jobs = client_variable(task, "MAX_JOBS");
    long limit = jobs && !client_variable(task, "KJIT_JOBS") ? strtol(jobs, NULL, 10) : 0;
    if (limit > 0 && limit < 100000) task->request->job_limit = (int)limit;
    return true;
}

static bool find_gpu_tools(Task *task, Extension *extension) {
    if (extension->project.with_cuda && !extension->project.torch.has_cuda && !extension->project.torch.rocm_home)
        return task_fail(task, KJIT_ERROR_COMPILE, "PyTorch %s is built without CUDA, which this extension needs",
                         extension->project.torch.version);
    find_installed_dirs(task, &extension->project, find_cuda_home(task, &extension->project.torch));
    return !has_cuda_sources(&extension->project) ||
           choose_architectures(task, extension, &extension->project.architectures);
}

bool read_extension(Task *task, Extension *extension) {
    const json_t *header = task->request->frame.header;
    *extension = (Extension){.project = {.is_standalone = get_flag(header, "standalone"),
                                         .is_portable = get_flag(header, "portable"),
                                         .has_unasked_debugging = get_flag(header, "unasked_debugging")},
                             .output = get_string(header, "output"),
                             .gpus = strings_from_json(task->arena, json_object_get(header, "gpus")),
                             .limits_python_api = get_flag(header, "limited_api")};
    return read_name(task, extension) && read_routes(task, &extension->project) &&
           read_torch(task, &extension->project.torch) && read_sources(task, extension) &&
           check_module_name(task, extension) && read_list(task, header, "cflags", &extension->cflags) &&
           read_list(task, header, "cuda_cflags", &extension->cuda_cflags) &&
           read_list(task, header, "ldflags", &extension->ldflags) &&
           read_list(task, header, "cuda_dlink_flags", &extension->dlink_flags) &&
           read_list(task, header, "include_dirs", &extension->project.include_dirs) &&
           find_host_compiler(task, (Strings){0}, &extension->project.compiler) && find_gpu_tools(task, extension) &&
           adopt_loader_settings(task, extension) && sort_cpp_flags(task, extension) &&
           sort_cuda_flags(task, extension, has_cuda_sources(&extension->project));
}
