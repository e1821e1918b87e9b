// The user's files are those that kjit's preprocessor read. The real one would take longer than all the rest of the
// build to list PyTorch's, so it is asked only about the includes of installed headers, and its answer is a step.
#include "daemon/compile/launcher/files_read.h"

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/routes/passes.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

// One pass's includes.
typedef struct {
    const Unit *unit;
    const char *packages; // the folder that holds PyTorch, which is a new one in each isolated build of pip's
    const char *directives;
    Strings users_headers;
    Strings command;
    Strings paths;
} Question;

// The payload has a line for each file. Those among the packages are named from that folder.
static bool make_listing(Task *task, void *context, Product *product) {
    const Question *question = context;
    const char *folder = scratch_folder(task),
               *source = scratch_file(task, folder, "includes.cpp", string_bytes(question->directives));
    if (!source) return false;
    LoggedSource logged = logged_source(task, question->unit->project, NULL);
    CompilerRun run = {.depfile = arena_format(task->arena, "%s/includes.d", folder),
                       .installed_dirs = logged.installed_dirs,
                       .generated_dir = folder,
                       .started = note_compiler_start()};
    Strings command = {0};
    strings_extend(task->arena, &command, question->command);
    ADD(task->arena, &command, source, "-M", "-MF", run.depfile);
    if (!make_output(task, &logged, command, SMALL_JOB_MEGABYTES, run.depfile, product)) return false;
    record_compiler_inputs(task, &run, product);
    Strings paths = parse_depfile(task->arena, arena_copy(task->arena, product->payload.data, product->payload.size));
    Text lines = text_new(task->arena);
    EACH(path, paths) {
        const char *relative = path_below(*path, question->packages);
        if (!equal(*path, source)) text_format(&lines, "%s\n", relative ? relative : *path);
    }
    product->payload = text_bytes(&lines);
    return true;
}

static bool ask(Task *task, void *item) {
    Question *question = item;
    const Project *project = question->unit->project;
    KeyBuilder key;
    key_start(&key, "installed files");
    key_add_headers(&key, project, &flags_of(project, question->unit->source)->compiler, (Strings){0});
    EACH(word, question->command)
        key_add(&key, path_below(*word, question->packages) ? path_below(*word, question->packages) : *word);
    key_add(&key, question->directives);
    Step step = {.key = key_finish(&key),
                 .kind = "macros",
                 .name = "installed files",
                 .make = make_listing,
                 .context = question};
    const CacheEntry *entry = step_run(task, &step);
    Bytes lines;
    if (!entry || !entry_payload(task, entry, &lines)) return false;
    question->paths = strings_split(task->arena, lines.data, '\n');
    EACH(path, question->paths) *path = absolute_path(task->arena, question->packages, *path);
    return true;
}

static Question question_about(Task *task, const Unit *unit, const Pass *pass, Strings pass_macros) {
    const HostFlags *flags = flags_of(unit->project, unit->source);
    Strings command = header_command(task, unit->project, &flags->compiler, preprocessing_flags(task->arena, flags));
    strings_extend(task->arena, &command, pass_macros);
    ADD(task->arena, &command, "-w", flags->optimised ? "-O1" : NULL);
    return (Question){.unit = unit,
                      .packages = folder_of(task->arena, unit->project->torch.root),
                      .directives = installed_directives(pass->installed),
                      .users_headers = pass->included,
                      .command = command};
}

// The innermost folder that has the file, and its name there. NULL if the real compiler searches no such folder.
static const SearchedFolder *folder_with(const CommandProject *named, const char *path, const char **name) {
    const SearchedFolder *best = NULL;
    EACH(folder, named->folders) {
        const char *rest = path_below(path, folder->spelled);
        if (!rest) rest = path_below(path, folder->real);
        if (!rest || (best && strlen(rest) >= strlen(*name))) continue;
        best = folder;
        *name = rest;
    }
    return best;
}

static void add_once(Arena *arena, Table *seen, Strings *files, const char *path) {
    if (table_get(seen, path)) return;
    table_add(arena, seen, path);
    ADD(arena, files, path);
}

// /usr/include/python3.11/Python.h lies below /usr/include, but is not found through it.
static bool is_found_by_real_compiler(const CommandProject *named, const char *path, const SearchedFolder *folder) {
    const char *python = named->project.torch.python_include_dir;
    return folder && (!path_below(path, python) || equal(folder->real, python));
}

static bool add_installed(Task *task, const CommandProject *named, Strings paths, Table *seen, Strings *out) {
    for (size_t i = 0; i < paths.count; i++) {
        const char *name, *path = paths.items[i];
        const SearchedFolder *folder = folder_with(named, path, &name);
        if (!folder) { // the fast plans may know PyTorch's folder by another name
            path = real_path(task->arena, path);
            folder = path ? folder_with(named, path, &name) : NULL;
        }
        if (!is_found_by_real_compiler(named, path, folder))
            return decline(task, "no include folder has %s", paths.items[i]);
        add_once(task->arena, seen, out, arena_format(task->arena, "%s/%s", folder->spelled, name));
    }
    return true;
}

bool list_files_read(Task *task, const CommandProject *named, Unit *unit, Strings *out) {
    const Project *project = unit->project;
    LIST(Question) questions = {0};
    PUSH(task->arena, &questions, question_about(task, unit, &unit->host_pass, project->nvcc_passes.host_macros));
    EACH(architecture, project->architectures.list) {
        Pass pass;
        if (preprocess_unit(task, unit, architecture, &pass).kind != BUILT)
            return decline(task, "it can't be preprocessed for %s", architecture->target);
        PUSH(task->arena, &questions, question_about(task, unit, &pass, architecture->macros));
    }
    if (!in_parallel_until_failure(task, ask, questions.items, questions.count, sizeof(Question))) return false;
    Table seen = {0};
    *out = (Strings){0};
    add_once(task->arena, &seen, out, unit->source->path);
    EACH(question, questions) {
        EACH(header, question->users_headers) add_once(task->arena, &seen, out, *header);
        if (!add_installed(task, named, question->paths, &seen, out)) return false;
    }
    return true;
}

static const char *escaped(Arena *arena, const char *path) {
    if (!strpbrk(path, "$ #")) return path;
    return replace_all(arena, replace_all(arena, replace_all(arena, path, "$", "$$"), " ", "\\ "), "#", "\\#");
}

// Another checkout's depfile has its own roots in place of these, but for the working folder. So a file below that is
// named from there, and also in full if the command names its folder in full.
static Strings names_in_depfile(Task *task, const Compilation *compilation, const CommandProject *named,
                                Strings files) {
    Strings names = {0}, other_roots = {.items = compilation->roots.items + 1, .count = compilation->roots.count - 1};
    for (size_t i = 1; i < files.count; i++) {
        const char *path = files.items[i], *name, *relative = path_below(path, client_folder(task));
        const SearchedFolder *folder =
            compilation->depfile.omits_system_headers ? folder_with(named, path, &name) : NULL;
        if (folder && folder->is_system && !path_below(path, folder_of(task->arena, files.items[0]))) continue;
        if (relative) ADD(task->arena, &names, escaped(task->arena, relative));
        if (!relative || is_below_any(path, other_roots) || is_below_any(path, compilation->installed_dirs))
            ADD(task->arena, &names, escaped(task->arena, path));
    }
    return names;
}

static const char *rule_for(Arena *arena, const Compilation *compilation, Strings names) {
    Text rule = text_new(arena);
    text_format(&rule, "%s: %s", compilation->is_nvcc ? " " : "", escaped(arena, compilation->source));
    EACH(name, names) text_format(&rule, " \\\n %s", *name);
    text_add(&rule, "\n");
    if (compilation->depfile.has_phony_targets)
        EACH(name, names) text_format(&rule, "%s:\n", *name);
    return rule.data;
}

bool record_files_read(Task *task, const Compilation *compilation, const CommandProject *named, Strings files,
                       double started, Product *product) {
    Arena *arena = task->arena;
    Strings all = {0};
    EACH(file, files) ADD(arena, &all, escaped(arena, *file));
    CompilerRun run = {
        .installed_dirs = compilation->installed_dirs, .generated_dir = scratch_folder(task), .started = started};
    run.depfile = scratch_file(task, run.generated_dir, "all.d",
                               string_bytes(arena_format(arena, "all: %s\n", strings_join(arena, all, " "))));
    if (!run.depfile) return false;
    EACH(folder, named->folders) {
        const char *path = client_path(task, folder->spelled);
        if (!strings_contain(run.installed_dirs, path) && !is_below_any(path, run.installed_dirs))
            ADD(arena, &run.user_dirs, path);
    }
    const char *rule = rule_for(arena, compilation, names_in_depfile(task, compilation, named, files));
    if (compilation->depfile.path && json_object_set_new(product->meta, "depfile", json_string(rule)) != 0)
        return decline(task, "a header's name is not UTF-8");
    record_compiler_inputs(task, &run, product);
    return true;
}
