#include "daemon/kernel/cuda/nvcc.h"

#include "daemon/build/fingerprint.h"
#include "daemon/toolchain/host_compiler.h"

const char *find_nvcc(Task *task) {
    Strings roots = cuda_toolkit_roots(task);
    EACH(root, roots) {
        const char *path = arena_format(task->arena, "%s/bin/nvcc", *root);
        if (is_file(path)) return path;
    }
    return NULL;
}

void key_add_nvcc(Task *task, KeyBuilder *key) {
    static const char *const programs[] = {"ptxas", "../nvvm/bin/cicc"};
    const char *nvcc = find_nvcc(task), *real = nvcc ? real_path(task->arena, nvcc) : NULL;
    if (!real) return;
    key_add_fingerprint(key, real);
    for (size_t i = 0; i < COUNT(programs); i++)
        key_add_fingerprint(key, arena_format(task->arena, "%s/%s", folder_of(task->arena, real), programs[i]));
}

static OwnText *command_for(Task *task, const KernelSource *source, Strings user_dirs) {
    Arena *arena = task->arena;
    OwnText *nvcc = NEW(arena, OwnText);
    const char *number = source->target + strlen("sm_");
    ADD(arena, &nvcc->command, find_nvcc(task),
        arena_format(arena, "-gencode=arch=compute_%s,code=sm_%s", number, number));
    strings_extend(arena, &nvcc->command, source->flags.device);
    ADD(arena, &nvcc->command, "--expt-relaxed-constexpr", "--extended-lambda", "--ptxas-options=-v",
        arena_format(arena, "-std=%s", standard_from_17(&source->flags)));
    EACH(folder, user_dirs) ADD(arena, &nvcc->preprocessor_flags, "-I", *folder);
    ADD(arena, &nvcc->preprocessor_flags, "-I", own_headers(task, "common"));
    return nvcc;
}

bool job_for_nvcc(Task *task, const KernelSource *source, DeviceJob *out) {
    Arena *arena = task->arena;
    HostCompiler host;
    if (!find_host_compiler(task, (Strings){0}, &host)) return false;
    const char *text =
        arena_format(arena, "%s\n#include <kjit/nvcc_prelude.h>\n%s", directives_for_flags(arena, source->flags.macros),
                     under_its_name(arena, source).data);
    *out = (DeviceJob){.name = source->name,
                       .folder = source->folder,
                       .text = string_bytes(text),
                       .target = source->target,
                       .flags = &source->flags,
                       .logged = {.name = source->name, .text = source->text, .remedy_for = remedy_for_host_header}};
    ADD(arena, &out->logged.installed_dirs, task->request->service->headers, folder_of(arena, find_nvcc(task)));
    strings_extend(arena, &out->logged.installed_dirs, host.installed_dirs);
    ADD(arena, &out->user_dirs, source->folder);
    strings_extend(arena, &out->user_dirs, source->flags.include_dirs);
    out->nvcc = command_for(task, source, out->user_dirs);
    return true;
}
