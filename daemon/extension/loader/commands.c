#include "daemon/extension/loader/commands.h"

#include "daemon/build/fingerprint.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/cuda_flags.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/extension/loader/architectures.h"
#include "daemon/toolchain/shell_words.h"
#include "daemon/toolchain/target.h"

// They change the command in ways that only nvcc or hipcc can tell.
static const char *const VARIABLES[] = {"PYTORCH_NVCC", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN",
                                        "HIPCC_COMPILE_FLAGS_APPEND"};

Strings device_compiler_words(Task *task, const Extension *extension) {
    Arena *arena = task->arena;
    Strings words = words_of_variable(task, "PYTORCH_NVCC");
    if (!words.count && extension->project.torch.rocm_home)
        ADD(arena, &words, extension->project.torch.rocm.hipcc);
    else if (!words.count)
        ADD(arena, &words,
            extension->project.cuda_home ? arena_format(arena, "%s/bin/nvcc", extension->project.cuda_home) : "nvcc");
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
    strings_extend(arena, &flags, extension->project.torch.device_flags);
    strings_extend(arena, &flags, extension->project.architectures.flags);
    ADD(arena, &flags, "--compiler-options", "-fPIC");
    strings_extend(arena, &flags, extension->cuda_cflags);
    bool names_standard = false;
    EACH(flag, flags) names_standard |= starts_with(*flag, "-std=");
    if (!names_standard) ADD(arena, &flags, extension->project.torch.standard);
    return flags;
}

static Strings flags_for_hipcc(Arena *arena, const Extension *extension, Strings common) {
    Strings flags = {0};
    ADD(arena, &flags, "-DWITH_HIP");
    strings_extend(arena, &flags, common);
    strings_extend(arena, &flags, extension->cflags);
    strings_extend(arena, &flags, extension->project.torch.device_flags);
    ADD(arena, &flags, extension->project.torch.standard);
    strings_extend(arena, &flags, extension->project.architectures.flags);
    strings_extend(arena, &flags, extension->cuda_cflags);
    return flags;
}

static Strings device_compiler_command(Task *task, const Extension *extension, Strings common) {
    Arena *arena = task->arena;
    Strings command = device_compiler_words(task, extension);
    bool is_hip = extension->project.torch.rocm_home;
    if (!is_hip) strings_extend(arena, &command, ccbin_flags(task));
    strings_extend(arena, &command, (is_hip ? flags_for_hipcc : flags_for_nvcc)(arena, extension, common));
    return command;
}

static Strings macros_and_folders(Task *task, const Project *project) {
    Arena *arena = task->arena;
    Strings flags = {0}, folders = system_include_dirs(task, project, true);
    strings_extend(arena, &flags, project->macros);
    EACH(folder, project->include_dirs) ADD(arena, &flags, arena_format(arena, "-I%s", *folder));
    EACH(folder, folders) ADD(arena, &flags, "-isystem", *folder);
    return flags;
}

bool sort_cpp_flags(Task *task, Extension *extension) {
    Arena *arena = task->arena;
    Project *project = &extension->project;
    if (!project->is_standalone)
        ADD(arena, &project->macros, arena_format(arena, "-DTORCH_EXTENSION_NAME=%s", project->name),
            "-DTORCH_API_INCLUDE_EXTENSION_H");
    strings_extend(arena, &project->macros, project->torch.abi_flags);
    Strings last = {0}, sorted = {0};
    strings_extend(arena, &last, extension->cflags);
    strings_extend(arena, &last, project->torch.rocm.host_flags);
    ADD(arena, &sorted, "-I", LOADERS_FOLDERS);
    strings_extend(arena, &sorted, last);
    HostFlags *flags = &project->cpp_flags;
    if (!sort_host_flags(task, project, words_of_variable(task, "CXX"), sorted, flags)) return false;
    flags->given = extension->cflags;
    strings_extend(arena, &flags->command, project->compiler.command);
    strings_extend(arena, &flags->command, macros_and_folders(task, project));
    ADD(arena, &flags->command, "-fPIC", project->torch.standard);
    strings_extend(arena, &flags->command, last);
    project->foreign_flags = *flags;
    project->foreign_flags.why_exact = "by its name it is neither C++ nor CUDA";
    return true;
}

static void key_add_program(Task *task, KeyBuilder *key, const char *name) {
    const char *path = find_program(task, name);
    key_add_number(key, path != NULL);
    if (path) key_add_fingerprint(key, path);
}

// For a compiler that gives no account of itself.
static void key_add_unasked_compiler(Task *task, const Extension *extension, KeyBuilder *key) {
    for (size_t i = 0; i < COUNT(VARIABLES); i++) key_add(key, client_variable(task, VARIABLES[i]));
    key_add_strings(key, ccbin_flags(task));
    Task quiet = *task;
    if (strstr(strings_join(task->arena, extension->cuda_cflags, " "), "arch=native"))
        key_add(key, detected_target(&quiet));
    Strings words = device_compiler_words(task, extension);
    EACH(word, words) key_add_program(task, key, *word);
    const char *home =
        extension->project.torch.rocm_home ? extension->project.torch.rocm_home : extension->project.cuda_home;
    if (!home) return; // the compiler may be a script that never changes
    key_add_fingerprint(key, arena_format(task->arena, "%s/include/cuda_runtime_api.h", home));
    key_add_fingerprint(key, arena_format(task->arena, "%s/include/hip/hip_version.h", home));
}

static const char *why_flags_need_nvcc(Task *task, const Extension *extension) {
    const NvccFlags *flags = &extension->project.nvcc_flags;
    NvccAnswer answer = extension->project.nvcc_passes.stages.answer;
    if (answer == NVCC_UNREADABLE || answer == NVCC_ANSWERED) return extension->project.nvcc_passes.why_unusual;
    for (size_t i = 0; answer == NVCC_REFUSED && i < COUNT(VARIABLES); i++)
        if (client_variable(task, VARIABLES[i])) return arena_format(task->arena, "%s is set", VARIABLES[i]);
    const char *unknown = flags->unknown ? flags->unknown : flags->preincludes.count ? "-include" : flags->unclear;
    return unknown ? arena_format(task->arena, "the flag %s needs nvcc", unknown) : NULL;
}

static bool read_without_nvcc(Task *task, Extension *extension, Strings common, const char **why_exact) {
    Arena *arena = task->arena;
    bool is_hip = extension->project.torch.rocm_home;
    NvccFlags *flags = &extension->project.nvcc_flags;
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
    if (is_hip || !extension->project.fatbinary || !find_program(task, compiler.items[0]))
        compiler = words_of_variable(task, "CXX");
    if (!is_hip && extension->project.nvcc_passes.stages.answer != NVCC_NOT_ASKED &&
        !foretell_images(task, extension, &extension->project.architectures, why_exact))
        return false;
    const char *why = why_flags_need_nvcc(task, extension);
    if (why) *why_exact = why;
    KeyBuilder key;
    key_start(&key, extension->project.nvcc_passes.digest.hex);
    if (has_cuda_sources(&extension->project)) key_add_unasked_compiler(task, extension, &key);
    extension->project.device_identity = key_finish(&key);
    if (!sort_for_compiler(task, &extension->project, compiler, host)) return false;
    if (why)
        ADD(arena, &extension->project.cu_flags.late_dirs,
            client_folder(task)); // a root, as an unread flag may be relative
    return true;
}

bool sort_cuda_flags(Task *task, Extension *extension, bool asks_nvcc) {
    Project *project = &extension->project;
    if (!project->with_cuda) return true;
    NvccPasses *passes = &project->nvcc_passes;
    Strings common = {0};
    ADD(task->arena, &common, "-I", LOADERS_FOLDERS, "-isystem", LOADERS_FOLDERS);
    if (asks_nvcc && !project->torch.rocm_home &&
        !ask_for_passes(task, device_compiler_command(task, extension, common), passes))
        return false;
    const char *host_compiler = passes->preprocess ? stage_program(task, &passes->stages, passes->preprocess) : NULL;
    const char *why = NULL;
    if (!(host_compiler ? follow_nvcc(task, project, host_compiler, &why)
                        : read_without_nvcc(task, extension, common, &why)))
        return false;
    settle_cuda_routes(task->arena, project, why);
    project->cu_flags.given = extension->cuda_cflags;
    project->cu_flags.command = device_compiler_command(task, extension, macros_and_folders(task, project));
    return true;
}
