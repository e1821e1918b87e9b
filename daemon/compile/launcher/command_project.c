#include "daemon/compile/launcher/command_project.h"

#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/build/source.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/spec/cuda_flags.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/syntax/names.h"

// In the names of the folders where pip, build and uv install a package's build requirements.
static const char ISOLATED_FOLDERS[] = "/pip-build-env- /build-env- /builds-v0/.tmp";

static bool has_file(Arena *arena, const char *folder, const char *name) {
    return is_file(absolute_path(arena, folder, name));
}

const char *find_torch_headers(Task *task, Strings flags) {
    for (const char **word = flags.items; *word; word++) {
        const char *folder = included_path(word) ? client_path(task, included_path(word)) : "";
        if (ends_with(folder, "/torch/include") && has_file(task->arena, folder, "../utils/cpp_extension.py"))
            return folder;
    }
    return NULL;
}

static void add_folder(Task *task, SearchedFolders *folders, const char *spelled, bool is_system) {
    const char *real = real_path(task->arena, client_path(task, spelled));
    PUSH(task->arena, folders,
         (SearchedFolder){.spelled = spelled, .real = real ? real : spelled, .is_system = is_system});
}

static SearchedFolders searched_folders(Task *task, Strings options, const HostCompiler *host) {
    SearchedFolders folders = {0};
    for (const char **word = options.items; word && *word; word++)
        if (included_path(word) && !forced_header(word))
            add_folder(task, &folders, included_path(word), !starts_with(*word, "-I"));
    Strings variable = strings_split(task->arena, client_variable(task, "CPATH"), ':');
    EACH(folder, variable) add_folder(task, &folders, *folder, false);
    EACH(folder, host->search_dirs) {
        add_folder(task, &folders, *folder, true);
        folders.items[folders.count - 1].is_default = true;
    }
    return folders;
}

// Sets NULL if no folder has the header. The fast plans search installed folders in an order of their own, so two
// installations would leave it open which one is meant.
static bool find_only_folder(Task *task, SearchedFolders folders, const char *header, const char **out) {
    *out = NULL;
    EACH(folder, folders) {
        if ((*out && folder->is_default) || !has_file(task->arena, folder->real, header)) continue;
        if (*out && !equal(*out, folder->real)) return decline(task, "two include folders have %s", header);
        *out = folder->real;
    }
    return true;
}

// The lines that a program prints, remembered while it stays put. There are none if it fails.
static Strings ask_once(Task *task, Strings arguments, const char *identity) {
    KeyBuilder key;
    key_start(&key, "what a program prints");
    key_add_strings(&key, arguments);
    key_add(&key, identity);
    Key question = key_finish(&key);
    const json_t *answer = peek_at_memo(task, &question);
    Output output;
    if (!answer && run_command(task, &(Command){.arguments = arguments}, &output) && output.succeeded)
        answer = remember_memo(task, &question,
                               json_pack("{s:o}", "printed", json_lossy_string(output.text, strlen(output.text))),
                               (Strings){.items = arguments.items, .count = 1});
    return strings_split(task->arena, get_string(answer, "printed"), '\n');
}

// PyTorch's index has its bindings too, whether or not this file can include them.
static const char *python_headers_of(Task *task, const char *packages) {
    Arena *arena = task->arena;
    Strings command = {0};
    ADD(arena, &command, arena_format(arena, "%s/../../../bin/%s", packages, base_name(folder_of(arena, packages))),
        "-I", "-c", "import sysconfig; print(sysconfig.get_path('include', scheme='posix_prefix'))");
    Strings lines = is_file(command.items[0]) ? ask_once(task, command, "") : (Strings){0};
    return lines.count ? real_path(arena, lines.items[lines.count - 1]) : NULL;
}

static bool find_installations(Task *task, const Compilation *compilation, CommandProject *named, Strings options) {
    Arena *arena = task->arena;
    Project *project = &named->project;
    Torch *torch = &project->torch;
    const char *headers, *python, *cuda;
    if (!find_only_folder(task, named->folders, "torch/extension.h", &headers) ||
        !find_only_folder(task, named->folders, "Python.h", &python) ||
        !find_only_folder(task, named->folders, "cuda_runtime_api.h", &cuda))
        return false;
    *torch = (Torch){.root = folder_of(arena, find_torch_headers(task, compilation->flags)), .version = "?"};
    const char *packages = folder_of(arena, torch->root);
    torch->python_include_dir = python ? python : python_headers_of(task, packages);
    if (!torch->python_include_dir) return decline(task, "no include folder has Python.h");
    if (has_file(arena, torch->root, "lib/libtorch_hip.so")) return decline(task, "this PyTorch is built for ROCm");
    if (!inspect_torch(task, torch)) return false;
    torch->has_cuda = torch->cuda_major;
    // GCC knows a precompiled header's files by their contents, and Clang by their paths.
    torch->is_isolated = !compilation->host.is_clang && name_contains(packages, strlen(packages), ISOLATED_FOLDERS);
    Strings loaders = torch->abi_flags; // CMake gives fewer
    torch->abi_flags = (Strings){0};
    EACH(flag, loaders) {
        if (strings_contain(options, *flag) || strings_contain(options, *flag + strlen("-D")))
            ADD(arena, &torch->abi_flags, *flag);
    }
    // PyTorch's wheels bring NVRTC.
    json_object_set_new(task->request->frame.header, "package_dirs", json_pack("[s]", packages));
    find_installed_dirs(task, project, cuda ? folder_of(arena, cuda) : find_cuda_home(task, torch));
    return true;
}

// With no -std, the fast plans would take that of PyTorch's loader.
static bool with_standard(Task *task, const HostCompiler *host, Strings given, Strings *out) {
    bool is_named = false;
    EACH(flag, given) is_named |= starts_with(*flag, "-std=");
    *out = (Strings){0};
    if (!is_named) {
        Strings command = {0};
        ADD(task->arena, &command, host->command.items[0], "-E", "-dM", "-x", "c++", "/dev/null");
        Strings macros = ask_once(task, command, host->identity);
        const char *standard = strings_contain(macros, "#define __cplusplus 201703L")   ? "-std=gnu++17"
                               : strings_contain(macros, "#define __cplusplus 202002L") ? "-std=gnu++20"
                                                                                        : NULL;
        if (!standard || strings_contain(macros, "#define __STRICT_ANSI__ 1"))
            return decline(task, "the command names no -std");
        ADD(task->arena, out, standard);
    }
    strings_extend(task->arena, out, given);
    return true;
}

// Under PyTorch's loader, the user's -isystem folders come after PyTorch's. Here some may come before.
static void search_early_folders_first(Task *task, const CommandProject *named, HostFlags *flags) {
    const char *torch = real_path(task->arena, named->project.torch.include_dir);
    Strings early = {0}, late = {0};
    EACH(folder, named->folders) {
        if (torch && equal(folder->real, torch)) {
            if (!folder->is_system) return;
            break;
        }
        ADD(task->arena, &early, client_path(task, folder->spelled));
    }
    EACH(folder, flags->late_dirs)
        ADD(task->arena, strings_contain(early, *folder) ? &flags->include_dirs : &late, *folder);
    flags->late_dirs = late;
}

// One helper object then serves both of a project's compilers, and `load`.
static void choose_helpers_compiler(Task *task, const Compilation *compilation, Project *project) {
    Task quiet = *task;
    if (!find_host_compiler(&quiet, (Strings){0}, &project->compiler) ||
        !equal(project->compiler.proper, compilation->host.proper))
        project->compiler = compilation->host;
    project->cpp_flags.compiler = project->compiler;
}

// The command without -c, and for a host compiler without the language.
static Strings bare_command(Arena *arena, const Compilation *compilation) {
    Strings command = {0};
    ADD(arena, &command, compilation->program);
    for (const char **word = compilation->flags.items; *word; word++) {
        const char *value = takes_next_word(*word) ? word[1] : NULL;
        if (!one_of(*word, "-c --compile") && (compilation->is_nvcc || !starts_with(*word, "-x")))
            ADD(arena, &command, *word, value);
        word += value != NULL;
    }
    return command;
}

static bool read_host_command(Task *task, const Compilation *compilation, Strings command, CommandProject *named) {
    Project *project = &named->project;
    Strings given = {0}, flags, compiler = {0};
    EACH(word, command) ADD(task->arena, word == command.items ? &compiler : &given, *word);
    named->folders = searched_folders(task, given, &compilation->host);
    return check_tool_options(task, compilation->flags) && find_installations(task, compilation, named, given) &&
           with_standard(task, &compilation->host, given, &flags) &&
           sort_host_flags(task, project, compiler, flags, &project->cpp_flags);
}

static bool read_nvcc_command(Task *task, Compilation *compilation, Strings command, CommandProject *named) {
    Project *project = &named->project;
    NvccPasses *passes = &project->nvcc_passes;
    if (!ask_for_stages(task, compilation) || !ask_for_passes(task, command, passes)) return false;
    bool has_device_code = false;
    EACH(stage, compilation->stages.list) has_device_code |= stage->kind == STAGE_CUDAFE;
    if (!has_device_code || passes->why_unusual) return decline(task, "it makes no CUDA object");
    named->folders = searched_folders(task, passes->preprocess->options, &compilation->host);
    const char *why;
    if (!find_installations(task, compilation, named, passes->host_flags) ||
        !with_standard(task, &compilation->host, passes->host_flags, &passes->host_flags) ||
        !follow_nvcc(task, project, compilation->host.command.items[0], &why))
        return false;
    if (!why && !project->nvcc) why = "nvcc and NVRTC are of different major versions";
    if (!why && !project->nvcc_flags.standard) why = "nvcc names no standard";
    if (!strings_contain(passes->cudafe->options, "--relaxed_constexpr")) // NVRTC would let more through
        project->nvcc_flags.beyond_nvrtc = "a mode without --expt-relaxed-constexpr";
    settle_cuda_routes(task->arena, project, why);
    return true;
}

// A fast plan does not give every warning that the real compiler would, so it can't tell that compiler's status.
static bool check_warnings(Task *task, const Compilation *compilation) {
    Strings words = {0};
    strings_extend(task->arena, &words, compilation->flags);
    EACH(stage, compilation->stages.list) strings_extend(task->arena, &words, stage->options);
    EACH(word, words) {
        if (one_of(*word, "-Werror --Werror -pedantic-errors --promote_warnings --warning-as-error") ||
            starts_with_any(*word, "--Werror= --diag_error"))
            return decline(task, "%s makes warnings errors", *word);
    }
    return true;
}

bool read_command_project(Task *task, Compilation *compilation, CommandProject *out) {
    Project *project = &out->project;
    *out = (CommandProject){.project = {.name = base_name(compilation->source),
                                        .with_cuda = compilation->is_nvcc,
                                        .is_portable = true,
                                        .is_launched = true,
                                        .has_lazy_stages = compilation->is_lazy}};
    Source source = {.path = client_path(task, compilation->source), .is_cuda = compilation->is_nvcc};
    if (!read_routes(task, project) || !read_source(task, source.path, &source.text)) return false;
    if (!project->allows[ROUTE_LEAN] && !project->allows[ROUTE_FULL])
        return decline(task, "KJIT_ROUTE allows no other");
    PUSH(task->arena, &project->sources, source);
    choose_helpers_compiler(task, compilation, project);
    Strings command = bare_command(task->arena, compilation);
    if (!(source.is_cuda ? read_nvcc_command(task, compilation, command, out)
                         : read_host_command(task, compilation, command, out)))
        return false;
    HostFlags *flags = source.is_cuda ? &project->cu_flags : &project->cpp_flags;
    flags->command = flags->given = command;
    search_early_folders_first(task, out, flags);
    return check_warnings(task, compilation);
}
