#include "daemon/extension/loader/device_passes.h"

#include "daemon/device/nvrtc.h"
#include "daemon/extension/loader/commands.h"
#include "daemon/toolchain/target.h"

// In rising order.
static const char *architecture_list(Arena *arena, const Extension *extension) {
    Text text = text_new(arena);
    for (long last = 0, next;; last = next) {
        next = 0;
        EACH(architecture, extension->project.architectures.list) {
            long number = number_of_target(architecture->target);
            if (number > last && (!next || number < next)) next = number;
        }
        if (!next) return arena_format(arena, "-D__CUDA_ARCH_LIST__=%s", text.data);
        text_format(&text, "%s%ld0", last ? "," : "", next);
    }
}

// As an nvcc of NVRTC's release would have them. A null target means the host's pass.
static Strings foretell_macros(Task *task, const Extension *extension, const char *target) {
    Arena *arena = task->arena;
    const CudaToolkit *toolkit = &extension->project.toolkit;
    Strings macros = {0}, lines = strings_split(arena, nvrtc_macros(task, toolkit, target ? target : "sm_0"), '\n');
    EACH(line, lines) {
        const char *macro = arena_format(arena, "-D%s", replace_all(arena, *line + strlen("#define "), " ", "="));
        if (target || !starts_with(macro, "-D__CUDA_ARCH__=")) ADD(arena, &macros, macro);
    }
    ADD(arena, &macros, architecture_list(arena, extension), "-D__NVCC__", "-D__CUDACC_RELAXED_CONSTEXPR__",
        "-D__NVCC_DIAG_PRAGMA_SUPPORT__=1", arena_format(arena, "-D__CUDA_API_VER_MAJOR__=%d", toolkit->major),
        arena_format(arena, "-D__CUDA_API_VER_MINOR__=%d", toolkit->minor));
    if (target) ADD(arena, &macros, "-DCUDA_DOUBLE_MATH_FUNCTIONS");
    if (toolkit->major * 100 + toolkit->minor >= 1208) ADD(arena, &macros, "-D__CUDACC_DEVICE_ATOMIC_BUILTINS__=1");
    if (extension->project.nvcc_flags.debug) ADD(arena, &macros, "-D__CUDACC_DEBUG__");
    EACH(flag, extension->cuda_cflags) {
        if (ends_with(*flag, "extended-lambda")) ADD(arena, &macros, "-D__CUDACC_EXTENDED_LAMBDA__");
    }
    return macros;
}

bool study_nvcc(Task *task, Extension *extension) {
    NvccPasses *passes = &extension->project.nvcc_passes;
    if (passes->stages.answer == NVCC_NOT_ASKED && extension->project.architectures.list.count && // as for `kjit warm`
        !sort_cuda_flags(task, extension, true))
        return false;
    if (!extension->project.with_cuda || extension->project.cu_flags.why_exact) return true;
    EACH(architecture, extension->project.architectures.list) {
        const DevicePass *pass = device_pass_for(passes, architecture->target);
        if (pass)
            architecture->macros = pass->macros;
        else
            extension->project.nvcc = NULL;
    }
    if (extension->project.nvcc) return true;
    passes->host_macros = foretell_macros(task, extension, NULL);
    passes->major = extension->project.toolkit.major;
    passes->minor = extension->project.toolkit.minor;
    if (!passes->cudafe) passes->has_private_stubs = passes->has_hidden_stubs = extension->project.toolkit.major >= 13;
    EACH(architecture, extension->project.architectures.list)
        architecture->macros = foretell_macros(task, extension, architecture->target);
    task->failure = (Failure){0};
    return !is_cancelled(task);
}
