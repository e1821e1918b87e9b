#include "daemon/compile/spec/cuda_flags.h"

#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/toolchain/nvcc/stage_options.h"

// nvcc's host compiler is its own choice, whatever CXX is. Where they are one compiler, they share precompiled headers.
bool sort_for_compiler(Task *task, Project *project, Strings compiler, Strings flags) {
    HostFlags *out = &project->cu_flags;
    if (!sort_host_flags(task, project, compiler, flags, out)) return false;
    if (equal(out->compiler.proper, project->compiler.proper)) out->compiler = project->compiler;
    if (equal(out->compiler.proper, project->cpp_flags.compiler.proper)) // both may have -march=native
        out->compiler = project->cpp_flags.compiler;
    return true;
}

// An nvcc of another major release than PyTorch's CUDA has another runtime, which the fast routes don't link.
static const char *why_stages_need_nvcc(Task *task, Project *project) {
    const NvccPasses *passes = &project->nvcc_passes;
    if (passes->why_unusual) return passes->why_unusual;
    if (strings_contain(passes->cudafe->options, "--device-c")) return "its device code is relocatable";
    const char *unknown = unknown_cudafe_option(task->arena, passes);
    if (unknown) return arena_format(task->arena, "nvcc's flags give its front end %s", unknown);
    project->fatbinary = stage_program(task, &passes->stages, passes->fatbinary);
    if (!project->fatbinary) return "nvcc's fatbinary is missing";
    if (passes->major == project->toolkit.major) project->nvcc = passes->stages.command.items[0];
    return NULL;
}

static void adopt_images(Arena *arena, const NvccPasses *passes, Architectures *out) {
    out->list.count = 0;
    EACH(pass, passes->devices)
        PUSH(arena, &out->list,
             (Architecture){.target = pass->target,
                            .wants_cubin = pass->wants_cubin,
                            .wants_ptx = pass->wants_ptx && !(out->are_local && pass->wants_cubin),
                            .macros = pass->macros});
}

bool follow_nvcc(Task *task, Project *project, const char *host_compiler, const char **why_exact) {
    const NvccPasses *passes = &project->nvcc_passes;
    Strings compiler = {0};
    ADD(task->arena, &compiler, host_compiler);
    project->nvcc_flags = flags_from_stages(task->arena, passes);
    if (passes->devices.count) adopt_images(task->arena, passes, &project->architectures);
    project->device_identity = passes->digest;
    *why_exact = why_stages_need_nvcc(task, project);
    return sort_for_compiler(task, project, compiler, passes->host_flags);
}

void settle_cuda_routes(Arena *arena, Project *project, const char *why) {
    const char *beyond = project->nvcc_flags.beyond_nvrtc;
    if (!why && beyond && (!project->nvcc || project->device_compiler == DEVICE_NVRTC))
        why = arena_format(arena, "NVRTC has no equivalent of %s", beyond);
    if (!project->toolkit.identity) why = project->why_no_toolkit ? project->why_no_toolkit : "there is no NVRTC";
    if (!project->cu_flags.why_exact) project->cu_flags.why_exact = why;
}

OwnText command_for_own_text(Task *task, const Project *project) {
    Arena *arena = task->arena;
    OwnText text = {0};
    strings_extend(arena, &text.command, project->nvcc_passes.stages.command);
    strings_extend(arena, &text.host_flags, project->torch.abi_flags);
    ADD(arena, &text.host_flags, "-isystem", own_headers(task, "extension"));
    Strings folders = system_include_dirs(task, project, false);
    EACH(folder, folders) ADD(arena, &text.host_flags, "-isystem", *folder);
    return text;
}
