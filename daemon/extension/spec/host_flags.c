#include "daemon/extension/spec/host_flags.h"

#include "build_id.h"
#include "daemon/extension/spec/installed_dirs.h"
#include "daemon/toolchain/diagnostics.h"

// They start like dialect flags, but read or write files, or take away what stubs and the thin layer need.
static const char UNSUITABLE[] =
    "-flto -fno-rtti -fno-exceptions -fprofile -fplugin -ftest-cover -fsyntax -fdump -fpack "
    "-finput-charset -fexec-charset -fshort -fabi -fmodule -fsycl -fcuda -gsplit -Wp, -mllvm";

Strings loader_macros(Arena *arena, const Extension *extension) {
    Strings macros = {0};
    if (!extension->is_standalone)
        ADD(arena, &macros, arena_format(arena, "-DTORCH_EXTENSION_NAME=%s", extension->name),
            "-DTORCH_API_INCLUDE_EXTENSION_H");
    strings_extend(arena, &macros, extension->torch.abi_flags);
    return macros;
}

// Returns how many flags it took.
static size_t sort_flag(Task *task, const char *flag, const char *next, HostFlags *out, const char **level) {
    Arena *arena = task->arena;
    size_t name = starts_with(flag, "-isystem") ? strlen("-isystem") : 2;
    if (flag[0] == '-' && flag[1] && (name > 2 || strchr("DUI", flag[1])) && (flag[name] || next)) {
        const char *value = flag[name] ? flag + name : next;
        if (strchr("DU", flag[1]))
            ADD(arena, &out->macros, arena_format(arena, "%.2s%s", flag, value));
        else
            ADD(arena, name > 2 ? &out->late_dirs : &out->include_dirs, client_path(task, value));
        return flag[name] ? 1 : 2;
    }
    bool is_understood =
        starts_with_any(flag, "-std= -O -g -W -f -m -l -L") || one_of(flag, "-w -pedantic -pipe -pthread");
    if (!is_understood || starts_with_any(flag, UNSUITABLE)) {
        out->why_exact = arena_format(arena, "the flag %s needs PyTorch's own commands", flag);
    } else if (starts_with(flag, "-std=")) {
        out->dialect.items[0] = flag;
    } else if (starts_with(flag, "-O")) {
        out->optimised = !equal(flag, "-O0");
        *level = flag;
    } else if (starts_with(flag, "-g")) {
        out->debug = !equal(flag, "-g0");
        ADD(arena, &out->others, flag);
    } else if (starts_with(flag, "-W") || starts_with(flag, "-fdiagnostics") ||
               one_of(flag, "-w -pedantic -pipe -fPIC -fpic -fvisibility=hidden -fvisibility-inlines-hidden")) {
        if (!equal(flag, "-fpic")) ADD(arena, &out->others, flag);
    } else if (!starts_with_any(flag, "-l -L")) {
        ADD(arena, &out->dialect, flag);
    }
    return 1;
}

static const char *real_or_given(Arena *arena, const char *path) {
    const char *real = real_path(arena, path);
    return real ? real : path;
}

// Users pass on PyTorch's and CUDA's include folders, which must not be taken for their own. A folder that is
// named by -isystem too is searched only there.
static Strings without_installed(Task *task, const Extension *extension, Strings folders, Strings late_dirs) {
    Strings installed = system_include_dirs(task, extension, false), users = {0};
    strings_extend(task->arena, &installed, system_include_dirs(task, extension, true));
    strings_extend(task->arena, &installed, late_dirs);
    EACH(folder, installed) *folder = real_or_given(task->arena, *folder);
    strings_extend(task->arena, &installed, extension->compiler.installed_dirs);
    EACH(folder, folders) {
        const char *real = real_or_given(task->arena, *folder);
        if (!strings_contain(installed, real) && !path_below(real, real_or_given(task->arena, extension->torch.root)) &&
            !strings_contain(users, *folder))
            ADD(task->arena, &users, *folder);
    }
    return users;
}

static void add_variable_dirs(Task *task, const char *variable, Strings *folders) {
    Strings given = strings_split(task->arena, client_variable(task, variable), ':');
    EACH(folder, given) ADD(task->arena, folders, client_path(task, *folder));
}

static bool sort_host_flags(Task *task, const Extension *extension, Strings given, HostFlags *out) {
    Arena *arena = task->arena;
    *out = (HostFlags){.macros = loader_macros(arena, extension)};
    ADD(arena, &out->dialect, extension->torch.standard);
    strings_extend(arena, &out->include_dirs, extension->include_dirs);
    const char *level = NULL; // only the last -O counts
    for (size_t i = 0; i < given.count;) i += sort_flag(task, given.items[i], given.items[i + 1], out, &level);
    if (level) ADD(arena, one_of(level, "-Os -Oz -Ofast") ? &out->dialect : &out->others, level);
    add_variable_dirs(task, "CPATH", &out->include_dirs);
    add_variable_dirs(task, "CPLUS_INCLUDE_PATH", &out->late_dirs);
    out->late_dirs = without_installed(task, extension, out->late_dirs, (Strings){0});
    out->include_dirs = without_installed(task, extension, out->include_dirs, out->late_dirs);
    if (extension->torch.rocm_home) out->why_exact = "this PyTorch is built for ROCm";
    if (!find_host_compiler(task, given, &out->compiler)) return false;
    if (out->compiler.added_flag)
        out->why_exact =
            arena_format(arena, "CXX adds %s, which comes before all other flags", out->compiler.added_flag);
    return true;
}

// nvcc's host compiler is CC or gcc, whatever CXX is. Where they are one compiler, they share precompiled headers.
static bool adopt_nvccs_host_compiler(Task *task, const Extension *extension, Strings given, HostFlags *out) {
    const char *named = client_variable(task, "CC") ? client_variable(task, "CC") : "gcc";
    HostCompiler nvccs;
    Task quiet = *task;
    if (!extension->fatbinary || !find_named_compiler(&quiet, named, given, &nvccs)) return !is_cancelled(task);
    if (!equal(nvccs.proper, out->compiler.proper)) out->compiler = nvccs;
    if (nvccs.added_flag)
        out->why_exact = arena_format(task->arena, "CC adds %s, which comes before all other flags", nvccs.added_flag);
    return true;
}

// Conda's activation of nvcc sets a variable to "-ccbin=$CXX". No flags at all pass too.
static bool only_names_cxx(Task *task, const char *flags) {
    Strings words = strings_split(task->arena, flags, ' ');
    const char *cxx = client_variable(task, "CXX");
    EACH(word, words) {
        if (!cxx || !equal(*word, arena_format(task->arena, "-ccbin=%s", cxx))) return false;
    }
    return true;
}

static const char *why_nvcc_is_needed(Task *task, const Extension *extension) {
    static const char *const variables[] = {"PYTORCH_NVCC", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"};
    for (size_t i = 0; i < COUNT(variables); i++)
        if (!only_names_cxx(task, client_variable(task, variables[i])))
            return arena_format(task->arena, "%s is set", variables[i]);
    if (!extension->toolkit.identity)
        return extension->why_no_toolkit ? extension->why_no_toolkit : "there is no NVRTC";
    const char *unknown = extension->nvcc_flags.preincludes.count ? "-include" : extension->nvcc_flags.unknown;
    if (!unknown) unknown = extension->nvcc_flags.unclear;
    if (unknown) return arena_format(task->arena, "the flag %s needs nvcc", unknown);
    return extension->architectures.why_exact;
}

bool sort_flags(Task *task, Extension *extension) {
    Arena *arena = task->arena;
    if (!sort_host_flags(task, extension, extension->cflags, &extension->cpp_flags)) return false;
    if (!extension->with_cuda) return true;
    Strings given = {0}, host = {0};
    strings_extend(arena, &given, extension->torch.device_flags);
    strings_extend(arena, &given, extension->cuda_cflags);
    NvccFlags *nvcc = &extension->nvcc_flags;
    *nvcc = parse_nvcc_flags(task, given);
    if (!nvcc->standard) nvcc->standard = extension->torch.standard + strlen("-std=");
    ADD(arena, &host, arena_format(arena, "-std=%s", nvcc->standard));
    strings_extend(arena, &host, nvcc->host);
    ADD(arena, &host, nvcc->level);
    strings_extend(arena, &host, nvcc->search);
    strings_extend(arena, &host, nvcc->macros);
    if (!sort_host_flags(task, extension, host, &extension->cu_flags) ||
        !adopt_nvccs_host_compiler(task, extension, host, &extension->cu_flags))
        return false;
    if (!extension->cu_flags.why_exact) extension->cu_flags.why_exact = why_nvcc_is_needed(task, extension);
    return true;
}

Strings header_command(Task *task, const Extension *extension, const HostCompiler *compiler, Strings dialect) {
    Arena *arena = task->arena;
    Strings command = {0}, folders = system_include_dirs(task, extension, false);
    strings_extend(arena, &command, compiler->command);
    ADD(arena, &command, "-fPIC", "-isystem", own_headers(task, "extension"));
    EACH(folder, folders) ADD(arena, &command, "-isystem", *folder);
    strings_extend(arena, &command, extension->torch.abi_flags);
    strings_extend(arena, &command, dialect);
    return command;
}

void key_add_headers(KeyBuilder *key, const Extension *extension, const HostCompiler *compiler, Strings dialect) {
    key_add(key, KJIT_EXTENSION_HEADERS_ID);
    key_add(key, extension->installed_identity.hex);
    key_add(key, compiler->identity);
    key_add_strings(key, (Strings){compiler->command.items + 1, compiler->command.count - 1, 0});
    key_add_strings(key, dialect);
}
