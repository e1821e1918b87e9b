#include "daemon/compile/spec/project.h"

const char *const ROUTE_NAMES[ROUTE_COUNT] = {"lean", "full", "exact"};

bool read_routes(Task *task, Project *project) {
    const char *only = client_variable(task, "KJIT_ROUTE");
    if (only && !one_of(only, "lean full exact"))
        return task_fail(task, KJIT_ERROR_REQUEST, "KJIT_ROUTE must be lean, full or exact, not \"%.60s\"", only);
    for (int route = 0; route < ROUTE_COUNT; route++) project->allows[route] = !only || equal(only, ROUTE_NAMES[route]);
    const char *forced = client_variable(task, "KJIT_DEVICE_COMPILER"), *strict = client_variable(task, "KJIT_STRICT");
    if (forced && !one_of(forced, "nvrtc nvcc"))
        return task_fail(task, KJIT_ERROR_REQUEST, "KJIT_DEVICE_COMPILER must be nvrtc or nvcc, not \"%.60s\"", forced);
    if (forced) project->device_compiler = equal(forced, "nvcc") ? DEVICE_NVCC : DEVICE_NVRTC;
    project->is_strict = strict && !equal(strict, "0");
    return true;
}

bool has_cuda_sources(const Project *project) {
    EACH(source, project->sources) {
        if (source->is_cuda) return true;
    }
    return false;
}

Strings source_roots(Arena *arena, const Project *project, const Source *source) {
    Strings roots = {0};
    ADD(arena, &roots, folder_of(arena, source->path));
    strings_extend(arena, &roots, flags_of(project, source)->include_dirs);
    strings_extend(arena, &roots, flags_of(project, source)->late_dirs);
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
