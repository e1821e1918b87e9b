#include "daemon/compile/spec/host_flags.h"

#include "build_id.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/toolchain/diagnostics.h"
#include "daemon/toolchain/host_account.h"
#include "daemon/toolchain/shell_words.h"

// They start like dialect flags, but read or write files, or take away what stubs and the thin layer need.
static const char UNSUITABLE[] =
    "-flto -fno-rtti -fno-exceptions -fprofile -fplugin -ftest-cover -fsyntax -fdump -fpack "
    "-finput-charset -fexec-charset -fshort -fabi -fmodule -fsycl -fcuda -gsplit -Wp, -mllvm";

typedef struct {
    const Project *project;
    HostFlags *out;
    Strings macros;     // the user's
    Strings plain;      // all other flags that are understood
    Strings unknown;    // and those that aren't
    Strings early_dirs; // that -isystem names before PyTorch's
    const char *level;  // only the last -O counts
} Sorter;

static void sort_folder(Task *task, Sorter *sorter, bool is_system, const char *folder) {
    HostFlags *out = sorter->out;
    ADD(task->arena, &sorter->plain, is_system ? "-isystem" : "-I", folder);
    if (!equal(folder, LOADERS_FOLDERS))
        ADD(task->arena, is_system ? &out->late_dirs : &out->include_dirs, client_path(task, folder));
    else if (is_system)
        strings_extend(task->arena, &sorter->early_dirs, out->late_dirs);
    else
        strings_extend(task->arena, &out->include_dirs, sorter->project->include_dirs);
}

// Returns how many flags it took.
static size_t sort_flag(Task *task, Sorter *sorter, const char *flag, const char *next) {
    Arena *arena = task->arena;
    HostFlags *out = sorter->out;
    size_t name = starts_with(flag, "-isystem") ? strlen("-isystem") : 2;
    if (flag[0] == '-' && flag[1] && (name > 2 || strchr("DUI", flag[1])) && (flag[name] || next)) {
        const char *value = flag[name] ? flag + name : next;
        if (strchr("DU", flag[1]))
            ADD(arena, &sorter->macros, arena_format(arena, "%.2s%s", flag, value));
        else
            sort_folder(task, sorter, name > 2, value);
        return flag[name] ? 1 : 2;
    }
    bool is_understood = (starts_with_any(flag, "-std= -O -g -W -f -m") ||
                          one_of(flag, "-w -pedantic -pipe -pthread") || (starts_with_any(flag, "-l -L") && flag[2])) &&
                         !starts_with_any(flag, UNSUITABLE);
    ADD(arena, is_understood ? &sorter->plain : &sorter->unknown, flag);
    if (!is_understood) return 1;
    if (starts_with(flag, "-std=")) {
        out->dialect.items[0] = flag;
    } else if (starts_with(flag, "-O")) {
        out->optimised = !equal(flag, "-O0");
        sorter->level = flag;
    } else if (starts_with(flag, "-g")) {
        out->debug = !equal(flag, "-g0");
        ADD(arena, &out->others, flag);
    } else if (starts_with(flag, "-W") || starts_with_any(flag, "-fdiagnostics -ffunction-sections -fdata-sections") ||
               one_of(flag, "-w -pedantic -pipe -fPIC -fpic -fvisibility=hidden -fvisibility-inlines-hidden")) {
        if (!one_of(flag, "-fpic -fPIC")) ADD(arena, &out->others, flag); // every command has -fPIC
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
static Strings without_installed(Task *task, const Project *project, Strings folders, Strings late_dirs) {
    Strings installed = system_include_dirs(task, project, false), users = {0};
    strings_extend(task->arena, &installed, system_include_dirs(task, project, true));
    strings_extend(task->arena, &installed, late_dirs);
    EACH(folder, installed) *folder = real_or_given(task->arena, *folder);
    strings_extend(task->arena, &installed, project->compiler.installed_dirs);
    EACH(folder, folders) {
        const char *real = real_or_given(task->arena, *folder);
        if (!strings_contain(installed, real) && !path_below(real, real_or_given(task->arena, project->torch.root)) &&
            !strings_contain(users, *folder))
            ADD(task->arena, &users, *folder);
    }
    return users;
}

static void add_variable_dirs(Task *task, const char *variable, Strings *folders) {
    Strings given = strings_split(task->arena, client_variable(task, variable), ':');
    EACH(folder, given) ADD(task->arena, folders, client_path(task, *folder));
}

// Flags that kjit doesn't know cost nothing if the compiler would do as it does without them, or only define macros.
static bool ask_about_unknown(Task *task, Sorter *sorter, Strings given) {
    Arena *arena = task->arena;
    HostFlags *out = sorter->out;
    HostAccount account, plain;
    if (!ask_for_account(task, &out->compiler, given, &account)) return false;
    KeyBuilder key;
    key_start(&key, "account");
    key_add_account(&key, &account);
    out->account = key_finish(&key);
    if (!out->why_exact) {
        Strings macros = {0};
        if (!ask_for_account(task, &out->compiler, sorter->plain, &plain)) return false;
        if (differs_only_in_macros(arena, &account, &plain, &macros)) {
            sorter->macros = macros;
            return true;
        }
        out->why_exact =
            arena_format(arena, "the flag %s needs PyTorch's own commands", strings_join(arena, sorter->unknown, " "));
    }
    // As a root, so that another checkout's headers are compared with this one's.
    if (depends_on_folder(&account)) ADD(arena, &out->late_dirs, client_folder(task));
    return true;
}

bool sort_host_flags(Task *task, const Project *project, Strings compiler, Strings given, HostFlags *out) {
    Arena *arena = task->arena;
    *out = (HostFlags){0};
    strings_extend(arena, &out->macros, project->macros);
    ADD(arena, &out->dialect, project->torch.standard);
    Sorter sorter = {.project = project, .out = out};
    for (size_t i = 0; i < given.count;) i += sort_flag(task, &sorter, given.items[i], given.items[i + 1]);
    if (sorter.level) ADD(arena, one_of(sorter.level, "-Os -Oz -Ofast") ? &out->dialect : &out->others, sorter.level);
    add_variable_dirs(task, "CPATH", &out->include_dirs);
    add_variable_dirs(task, "CPLUS_INCLUDE_PATH", &out->late_dirs);
    out->late_dirs = without_installed(task, project, out->late_dirs, (Strings){0});
    out->include_dirs = without_installed(task, project, out->include_dirs, out->late_dirs);
    if (!find_named_compiler(task, compiler, given, &out->compiler)) return false;
    if (out->compiler.added_flag)
        out->why_exact = arena_format(arena, "%s adds %s, which comes before all other flags",
                                      base_name(out->compiler.command.items[0]), out->compiler.added_flag);
    if ((out->why_exact || sorter.unknown.count) && !ask_about_unknown(task, &sorter, given)) return false;
    strings_extend(arena, &out->macros, sorter.macros);
    if (without_installed(task, project, sorter.early_dirs, (Strings){0}).count)
        out->why_exact = "-isystem names a folder before PyTorch's";
    if (project->torch.rocm_home) out->why_exact = "this PyTorch is built for ROCm";
    return true;
}

void key_add_sorted_flags(KeyBuilder *key, const HostFlags *flags) {
    key_add(key, flags->compiler.identity);
    key_add(key, flags->account.hex);
    key_add_strings(key, flags->macros);
    key_add_number(key, (long long)flags->include_dirs.count);
    key_add_number(key, (long long)flags->late_dirs.count);
}

bool is_only_for_code(const char *flag) {
    static const char flags[] =
        "-fwrapv -fno-strict-overflow -fno-strict-aliasing -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer "
        "-fno-plt -fno-semantic-interposition -ffunction-sections -fdata-sections -fstack-clash-protection "
        "-funroll-loops "
        "-ftree-vectorize -fno-tree-vectorize -fno-var-tracking -fno-var-tracking-assignments";
    return one_of(flag, flags);
}

Strings preprocessing_flags(Arena *arena, const HostFlags *flags) {
    Strings kept = {0};
    EACH(flag, flags->dialect) {
        if (!is_only_for_code(*flag)) ADD(arena, &kept, *flag);
    }
    return kept;
}

Strings header_command(Task *task, const Project *project, const HostCompiler *compiler, Strings dialect) {
    Arena *arena = task->arena;
    Strings command = {0}, folders = system_include_dirs(task, project, false);
    strings_extend(arena, &command, compiler->command);
    ADD(arena, &command, "-fPIC", "-isystem", own_headers(task, "extension"));
    EACH(folder, folders) ADD(arena, &command, "-isystem", *folder);
    strings_extend(arena, &command, project->torch.abi_flags);
    strings_extend(arena, &command, dialect);
    return command;
}

void key_add_headers(KeyBuilder *key, const Project *project, const HostCompiler *compiler, Strings dialect) {
    key_add(key, KJIT_EXTENSION_HEADERS_ID);
    key_add(key, project->installed_identity.hex);
    key_add(key, compiler->identity);
    key_add_strings(key, (Strings){compiler->command.items + 1, compiler->command.count - 1, 0});
    key_add_strings(key, dialect);
}
