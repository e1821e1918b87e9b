#include "daemon/compile/spec/cuda_flags.h"

#include "daemon/build/fingerprint.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/architectures.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/toolchain/nvcc/stage_options.h"
#include "daemon/toolchain/shell_words.h"
#include "daemon/toolchain/target.h"

// They change the command in ways that only nvcc or hipcc can tell.
static const char *const VARIABLES[] = {"PYTORCH_NVCC", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN",
                                        "HIPCC_COMPILE_FLAGS_APPEND"};

Strings device_compiler_words(Task *task, const Extension *extension) {
    Arena *arena = task->arena;
    Strings words = words_of_variable(task, "PYTORCH_NVCC");
    if (!words.count && extension->torch.rocm_home)
        ADD(arena, &words, extension->torch.rocm.hipcc);
    else if (!words.count)
        ADD(arena, &words, extension->cuda_home ? arena_format(arena, "%s/bin/nvcc", extension->cuda_home) : "nvcc");
    return words;
}

// The loader pastes CC into a shell's line, so any words after the first are flags of nvcc's.
Strings ccbin_flags(Task *task) {
    Strings flags = {0}, words = words_of_variable(task, "CC");
    if (words.count) ADD(task->arena, &flags, "-ccbin");
    strings_extend(task->arena, &flags, words);
    return flags;
}

// The loader knows only the spelling -std=, so its own standard overrules a --std=.
static Strings flags_for_nvcc(Arena *arena, const Extension *extension, Strings common) {
    Strings flags = {0};
    strings_extend(arena, &flags, common);
    strings_extend(arena, &flags, extension->torch.device_flags);
    strings_extend(arena, &flags, extension->architectures.flags);
    ADD(arena, &flags, "--compiler-options", "-fPIC");
    strings_extend(arena, &flags, extension->cuda_cflags);
    bool names_standard = false;
    EACH(flag, flags) names_standard |= starts_with(*flag, "-std=");
    if (!names_standard) ADD(arena, &flags, extension->torch.standard);
    return flags;
}

static Strings flags_for_hipcc(Arena *arena, const Extension *extension, Strings common) {
    Strings flags = {0};
    ADD(arena, &flags, "-DWITH_HIP");
    strings_extend(arena, &flags, common);
    strings_extend(arena, &flags, extension->cflags);
    strings_extend(arena, &flags, extension->torch.device_flags);
    ADD(arena, &flags, extension->torch.standard);
    strings_extend(arena, &flags, extension->architectures.flags);
    strings_extend(arena, &flags, extension->cuda_cflags);
    return flags;
}

Strings device_compiler_command(Task *task, const Extension *extension, Strings common) {
    Arena *arena = task->arena;
    Strings command = device_compiler_words(task, extension);
    bool is_hip = extension->torch.rocm_home;
    if (!is_hip) strings_extend(arena, &command, ccbin_flags(task));
    strings_extend(arena, &command, (is_hip ? flags_for_hipcc : flags_for_nvcc)(arena, extension, common));
    return command;
}

// nvcc's host compiler is its own choice, whatever CXX is. Where they are one compiler, they share precompiled headers.
static bool sort_for_compiler(Task *task, Extension *extension, Strings compiler, Strings flags) {
    HostFlags *out = &extension->cu_flags;
    if (!sort_host_flags(task, extension, compiler, flags, out)) return false;
    if (equal(out->compiler.proper, extension->compiler.proper)) out->compiler = extension->compiler;
    if (equal(out->compiler.proper, extension->cpp_flags.compiler.proper)) // both may have -march=native
        out->compiler = extension->cpp_flags.compiler;
    return true;
}

// An nvcc of another major release than PyTorch's CUDA has another runtime, which the fast routes don't link.
static const char *why_stages_need_nvcc(Task *task, Extension *extension) {
    const NvccPasses *passes = &extension->nvcc_passes;
    if (passes->why_unusual) return passes->why_unusual;
    if (strings_contain(passes->cudafe->options, "--device-c")) return "its device code is relocatable";
    const char *unknown = unknown_cudafe_option(task->arena, passes);
    if (unknown) return arena_format(task->arena, "nvcc's flags give its front end %s", unknown);
    extension->fatbinary = stage_program(task, &passes->stages, passes->fatbinary);
    if (!extension->fatbinary) return "nvcc's fatbinary is missing";
    if (passes->major == extension->toolkit.major) extension->nvcc = passes->stages.command.items[0];
    return NULL;
}

static bool follow_nvcc(Task *task, Extension *extension, const char *host_compiler, const char **why_exact) {
    const NvccPasses *passes = &extension->nvcc_passes;
    Strings compiler = {0};
    ADD(task->arena, &compiler, host_compiler);
    extension->nvcc_flags = flags_from_stages(task->arena, passes);
    if (passes->devices.count) adopt_nvccs_images(task->arena, passes, &extension->architectures);
    *why_exact = why_stages_need_nvcc(task, extension);
    return sort_for_compiler(task, extension, compiler, passes->host_flags);
}

static const char *why_flags_need_nvcc(Task *task, const Extension *extension) {
    const NvccFlags *flags = &extension->nvcc_flags;
    NvccAnswer answer = extension->nvcc_passes.stages.answer;
    if (answer == NVCC_UNREADABLE || answer == NVCC_ANSWERED) return extension->nvcc_passes.why_unusual;
    for (size_t i = 0; answer == NVCC_REFUSED && i < COUNT(VARIABLES); i++)
        if (client_variable(task, VARIABLES[i])) return arena_format(task->arena, "%s is set", VARIABLES[i]);
    const char *unknown = flags->unknown ? flags->unknown : flags->preincludes.count ? "-include" : flags->unclear;
    return unknown ? arena_format(task->arena, "the flag %s needs nvcc", unknown) : NULL;
}

static bool read_without_nvcc(Task *task, Extension *extension, Strings common, const char **why_exact) {
    Arena *arena = task->arena;
    bool is_hip = extension->torch.rocm_home;
    NvccFlags *flags = &extension->nvcc_flags;
    Strings given = (is_hip ? flags_for_hipcc : flags_for_nvcc)(arena, extension, common);
    *flags = parse_nvcc_flags(task, given);
    Strings host = {0}, compiler = words_of_variable(task, "CC");
    ADD(arena, &host, arena_format(arena, "-std=%s", standard_from_17(flags)));
    strings_extend(arena, &host, flags->host);
    ADD(arena, &host, flags->level);
    strings_extend(arena, &host, flags->search);
    strings_extend(arena, &host, flags->macros);
    EACH(flag, given) { // hipcc takes these as they are, and they count in the host compiler's identity
        if (starts_with(*flag, "-m") && strstr(*flag, "=native")) ADD(arena, &host, *flag);
    }
    if (!compiler.count) ADD(arena, &compiler, "gcc");
    if (is_hip || !extension->fatbinary || !find_program(task, compiler.items[0]))
        compiler = words_of_variable(task, "CXX");
    if (!is_hip && extension->nvcc_passes.stages.answer != NVCC_NOT_ASKED &&
        !foretell_images(task, extension, &extension->architectures, why_exact))
        return false;
    const char *why = why_flags_need_nvcc(task, extension);
    if (why) *why_exact = why;
    if (!sort_for_compiler(task, extension, compiler, host)) return false;
    if (why)
        ADD(arena, &extension->cu_flags.late_dirs, client_folder(task)); // a root, as an unread flag may be relative
    return true;
}

bool sort_cuda_flags(Task *task, Extension *extension, bool asks_nvcc) {
    if (!extension->with_cuda) return true;
    NvccPasses *passes = &extension->nvcc_passes;
    Strings common = {0};
    ADD(task->arena, &common, "-I", LOADERS_FOLDERS, "-isystem", LOADERS_FOLDERS);
    if (asks_nvcc && !extension->torch.rocm_home &&
        !ask_for_passes(task, device_compiler_command(task, extension, common), passes))
        return false;
    const char *host_compiler = passes->preprocess ? stage_program(task, &passes->stages, passes->preprocess) : NULL;
    const char *why = NULL;
    if (!(host_compiler ? follow_nvcc(task, extension, host_compiler, &why)
                        : read_without_nvcc(task, extension, common, &why)))
        return false;
    const char *beyond = extension->nvcc_flags.beyond_nvrtc;
    if (!why && beyond && (!extension->nvcc || extension->device_compiler == DEVICE_NVRTC))
        why = arena_format(task->arena, "NVRTC has no equivalent of %s", beyond);
    if (!extension->toolkit.identity) why = extension->why_no_toolkit ? extension->why_no_toolkit : "there is no NVRTC";
    if (!extension->cu_flags.why_exact) extension->cu_flags.why_exact = why;
    return true;
}

static void key_add_program(Task *task, KeyBuilder *key, const char *name) {
    const char *path = find_program(task, name);
    key_add_number(key, path != NULL);
    if (path) key_add_fingerprint(key, path);
}

void key_add_device_compiler(Task *task, const Extension *extension, KeyBuilder *key) {
    const NvccPasses *passes = &extension->nvcc_passes;
    key_add(key, passes->digest.hex);
    if (passes->preprocess || !has_cuda_sources(extension)) return;
    for (size_t i = 0; i < COUNT(VARIABLES); i++) key_add(key, client_variable(task, VARIABLES[i]));
    key_add_strings(key, ccbin_flags(task));
    Task quiet = *task;
    if (strstr(strings_join(task->arena, extension->cuda_cflags, " "), "arch=native"))
        key_add(key, detected_target(&quiet));
    Strings words = device_compiler_words(task, extension);
    EACH(word, words) key_add_program(task, key, *word);
    const char *home = extension->torch.rocm_home ? extension->torch.rocm_home : extension->cuda_home;
    if (!home) return; // the compiler may be a script that never changes
    key_add_fingerprint(key, arena_format(task->arena, "%s/include/cuda_runtime_api.h", home));
    key_add_fingerprint(key, arena_format(task->arena, "%s/include/hip/hip_version.h", home));
}
