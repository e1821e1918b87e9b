#include "daemon/extension/spec/device_passes.h"

#include <stdlib.h>

#include "daemon/build/process.h"
#include "daemon/extension/spec/installed_dirs.h"
#include "daemon/kernel/cuda/nvrtc.h"

Strings device_compiler_words(Task *task, const Extension *extension) {
    Arena *arena = task->arena;
    Strings words = strings_split(arena, client_variable(task, "PYTORCH_NVCC"), ' ');
    if (!words.count && extension->torch.rocm_home)
        ADD(arena, &words, arena_format(arena, "%s/bin/hipcc", extension->torch.rocm_home));
    else if (!words.count)
        ADD(arena, &words, extension->cuda_home ? arena_format(arena, "%s/bin/nvcc", extension->cuda_home) : "nvcc");
    return words;
}

static long number_of(const char *target) { return strtol(target + strlen("sm_"), NULL, 10); }

// Each target is asked about alone, and this macro names them all, in rising order.
static const char *architecture_list(Arena *arena, const Extension *extension) {
    Text text = text_new(arena);
    for (long last = 0, next;; last = next) {
        next = 0;
        EACH(architecture, extension->architectures.list) {
            long number = number_of(architecture->target);
            if (number > last && (!next || number < next)) next = number;
        }
        if (!next) return arena_format(arena, "-D__CUDA_ARCH_LIST__=%s", text.data);
        text_format(&text, "%s%ld0", last ? "," : "", next);
    }
}

static Strings with_all_targets(Arena *arena, const Extension *extension, Strings macros) {
    EACH(macro, macros) {
        if (starts_with(*macro, "-D__CUDA_ARCH_LIST__=")) *macro = architecture_list(arena, extension);
    }
    return macros;
}

// A null target means the host's pass.
static Strings foretell_macros(Task *task, const Extension *extension, const char *target) {
    Arena *arena = task->arena;
    const CudaToolkit *toolkit = &extension->toolkit;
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
    if (extension->nvcc_flags.debug) ADD(arena, &macros, "-D__CUDACC_DEBUG__");
    EACH(flag, extension->nvcc_flags.for_nvcc) {
        if (ends_with(*flag, "extended-lambda")) ADD(arena, &macros, "-D__CUDACC_EXTENDED_LAMBDA__");
    }
    return macros;
}

static Strings language_flags(Task *task, const Extension *extension, const char *target) {
    Arena *arena = task->arena;
    Strings flags = {0};
    if (client_variable(task, "CC")) ADD(arena, &flags, "-ccbin", client_variable(task, "CC"));
    ADD(arena, &flags, arena_format(arena, "-std=%s", extension->nvcc_flags.standard));
    strings_extend(arena, &flags, extension->nvcc_flags.for_nvcc);
    if (target)
        ADD(arena, &flags, arena_format(arena, "-gencode=arch=compute_%s,code=%s", target + strlen("sm_"), target));
    return flags;
}

// An nvcc of another major release than PyTorch's CUDA has another runtime, which the fast routes don't link.
static bool ask_about_each_target(Task *task, Extension *extension, const char *program) {
    EACH(architecture, extension->architectures.list) {
        NvccPasses *passes = &extension->nvcc_passes;
        if (!ask_nvcc(task, program, language_flags(task, extension, architecture->target), passes) ||
            passes->major != extension->toolkit.major)
            return false;
        architecture->macros = with_all_targets(task->arena, extension, passes->device_macros);
        passes->host_macros = with_all_targets(task->arena, extension, passes->host_macros);
    }
    return true;
}

bool study_nvcc(Task *task, Extension *extension) {
    if (!extension->with_cuda || extension->cu_flags.why_exact) return true;
    const char *program = find_program(task, device_compiler_words(task, extension).items[0]);
    if (program && extension->architectures.list.count && ask_about_each_target(task, extension, program)) {
        extension->nvcc = program;
        return true;
    }
    extension->nvcc_passes = (NvccPasses){.host_macros = foretell_macros(task, extension, NULL),
                                          .major = extension->toolkit.major,
                                          .minor = extension->toolkit.minor,
                                          .has_private_stubs = extension->toolkit.major >= 13};
    EACH(architecture, extension->architectures.list)
        architecture->macros = foretell_macros(task, extension, architecture->target);
    task->failure = (Failure){0};
    return !is_cancelled(task);
}

Strings nvcc_command(Task *task, const Extension *extension, const char *target) {
    Arena *arena = task->arena;
    const HostFlags *flags = &extension->cu_flags;
    Strings command = {0}, folders = system_include_dirs(task, extension, false);
    ADD(arena, &command, extension->nvcc);
    strings_extend(arena, &command, language_flags(task, extension, target));
    for (size_t i = 1; i < flags->dialect.count; i++) ADD(arena, &command, "-Xcompiler", flags->dialect.items[i]);
    if (flags->optimised) ADD(arena, &command, "-O2"); // headers look at __OPTIMIZE__
    strings_extend(arena, &command, extension->torch.abi_flags);
    ADD(arena, &command, "-isystem", own_headers(task, "extension"));
    EACH(folder, folders) ADD(arena, &command, "-isystem", *folder);
    return command;
}

Strings gencode_flags(Arena *arena, const Extension *extension) {
    Strings flags = {0};
    EACH(architecture, extension->architectures.list) {
        const char *number = architecture->target + strlen("sm_");
        if (architecture->wants_cubin)
            ADD(arena, &flags, arena_format(arena, "-gencode=arch=compute_%s,code=sm_%s", number, number));
        if (architecture->wants_ptx)
            ADD(arena, &flags, arena_format(arena, "-gencode=arch=compute_%s,code=compute_%s", number, number));
    }
    return flags;
}
