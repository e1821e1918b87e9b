// A stub is kjit's own code in one build and nvcc's in the other, so only running them shows whether they agree. See
// kernels/include/check for the process that does it.
#include "daemon/extension/check/libraries.h"

#include <stdlib.h>

#include "build_id.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/extension/check/loader_flags.h"
#include "daemon/syntax/symbols.h"
#include "util/elf.h"

typedef struct {
    const char *path;
    Strings stubs;    // their names
    Strings outcomes; // for each of them, the kernel that it launched and the arguments; fewer if the process died
    Strings bindings;
    Strings variables; // for each device variable, its symbol and then how it was registered
    const char *error; // why it could not be loaded, or NULL
} Trial;

static bool make_runtime(Task *task, void *context, Product *product) {
    const Extension *extension = context;
    const char *folder = scratch_folder(task);
    if (!folder) return false;
    const char *output = arena_format(task->arena, "%s/runtime.so", folder);
    Strings command = {0};
    strings_extend(task->arena, &command, extension->project.compiler.command);
    ADD(task->arena, &command, "-shared", "-fPIC", own_headers(task, "check/runtime.cpp"), "-ldl", "-o", output);
    LoggedSource logged = logged_source(task, &extension->project, NULL);
    return make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product);
}

static const char *place_runtime(Task *task, const Extension *extension, const char *folder) {
    KeyBuilder key;
    key_start(&key, "check's runtime " KJIT_CHECK_HEADERS_ID);
    key_add(&key, extension->project.compiler.identity);
    Step step = {.key = key_finish(&key),
                 .kind = "helper",
                 .name = "runtime.so",
                 .make = make_runtime,
                 .context = (void *)extension};
    const CacheEntry *entry = step_run(task, &step);
    return entry ? scratch_link(task, folder, "runtime.so", entry) : NULL;
}

// Writes the library, and beside it a line for each stub: its address, and the sizes of its kernel's parameters.
static bool prepare_trial(Task *task, const char *folder, const char *name, Bytes library, const Table *sizes,
                          Trial *trial) {
    Arena *arena = task->arena;
    Text list = text_new(arena);
    ElfFile elf;
    for (size_t i = 0, count = elf_open(&elf, library.data, library.size) ? elf_symbol_count(&elf) : 0; i < count;
         i++) {
        Elf64_Sym symbol;
        const char *stub = demangle(arena, elf_symbol(&elf, i, &symbol)), *parameters = table_get(sizes, stub);
        if (!parameters || !symbol.st_shndx || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
        ADD(arena, &trial->stubs, stub);
        text_format(&list, "%zu%s\n", (size_t)symbol.st_value, parameters);
    }
    return scratch_file(task, folder, arena_format(arena, "%s.stubs", name), text_bytes(&list)) &&
           (trial->path = scratch_file(task, folder, name, library));
}

static void read_outcomes(Arena *arena, Trial *trial) {
    Bytes report = string_bytes("");
    arena_read_file(arena, arena_format(arena, "%s.report", trial->path), SIZE_MAX / 2, &report);
    Strings lines = strings_split(arena, report.data, '\n');
    trial->error = "it ends the process that loads it";
    EACH(line, lines) {
        const char *rest = strchrnul(*line, ' ');
        rest += *rest == ' ';
        if (equal(*line, "loaded")) trial->error = NULL;
        if (starts_with(*line, "error "))
            trial->error = replace_all(arena, rest, arena_format(arena, "%s: ", trial->path), "");
        if (starts_with(*line, "binding ")) ADD(arena, &trial->bindings, rest);
        if (starts_with(*line, "variable ")) ADD(arena, &trial->variables, rest);
        if (starts_with(*line, "launch ")) ADD(arena, &trial->outcomes, rest);
    }
}

// An outcome is the kernel's symbol, and then each argument's bytes.
static const char *how_launches_differ(Arena *arena, const char *our_outcome, const char *their_outcome) {
    Strings ours = strings_split(arena, our_outcome, ' '), theirs = strings_split(arena, their_outcome, ' ');
    const char *own = demangle(arena, ours.items[0]), *other = demangle(arena, theirs.items[0]);
    if (!equal(own, other)) return arena_format(arena, "launches %.300s where PyTorch's launches %.300s", own, other);
    for (size_t i = 1; i < ours.count && i < theirs.count; i++)
        if (!equal(ours.items[i], theirs.items[i])) return arena_format(arena, "passes other bytes as argument %zu", i);
    return NULL;
}

static size_t compare_stubs(Findings *findings, const Trial *ours, const Trial *theirs) {
    Table expected = {0};
    for (size_t i = 0; i < theirs->outcomes.count && i < theirs->stubs.count; i++)
        table_put(findings->arena, &expected, theirs->stubs.items[i], strlen(theirs->stubs.items[i]),
                  theirs->outcomes.items[i]);
    size_t compared = 0;
    for (size_t i = 0; i < ours->stubs.count && i <= ours->outcomes.count; i++) {
        const char *stub = ours->stubs.items[i], *outcome = table_get(&expected, stub);
        if (!outcome) continue;
        const char *how = i < ours->outcomes.count
                              ? how_launches_differ(findings->arena, ours->outcomes.items[i], outcome)
                              : "ends the process";
        if (how) add_difference(findings, "the stub of %.300s %s", stub, how);
        compared++;
    }
    if (theirs->outcomes.count < theirs->stubs.count)
        add_note(findings, "not all launches were compared, as PyTorch's stub of %.300s ends the process",
                 theirs->stubs.items[theirs->outcomes.count]);
    return compared;
}

static const char *variable_name(Arena *arena, const char *line) {
    return demangle(arena, arena_copy(arena, line, strcspn(line, " ")));
}

// Two files may each have a static one of the same name.
static void compare_variables(Findings *findings, const Trial *ours, const Trial *theirs) {
    Arena *arena = findings->arena;
    Table names = {0}, registered = {0};
    EACH(line, theirs->variables) {
        table_add(arena, &names, variable_name(arena, *line));
        table_add(arena, &registered, arena_format(arena, "%s%s", variable_name(arena, *line), strchrnul(*line, ' ')));
    }
    EACH(line, ours->variables) {
        const char *name = variable_name(arena, *line);
        if (table_get(&names, name) &&
            !table_get(&registered, arena_format(arena, "%s%s", name, strchrnul(*line, ' '))))
            add_difference(findings, "the host's copy of the device variable %.300s has another size, space or value",
                           name);
    }
}

bool compare_libraries(Task *task, const Extension *extension, Bytes our_library, Bytes their_library,
                       const Table *sizes, Findings *findings, size_t *compared) {
    Arena *arena = task->arena;
    const char *folder = scratch_folder(task), *runtime = folder ? place_runtime(task, extension, folder) : NULL;
    const char *python = find_python(task, &extension->project.torch);
    if (!python) return task_fail(task, KJIT_ERROR_REQUEST, "no Python was found that could load the libraries");
    Trial ours = {0}, theirs = {0};
    if (!runtime || !write_loader_question(task, extension, folder) ||
        !prepare_trial(task, folder, "kjit.so", our_library, sizes, &ours) ||
        !prepare_trial(task, folder, "pytorch.so", their_library, sizes, &theirs))
        return false;
    Command command = {.megabytes = SMALL_JOB_MEGABYTES};
    ADD(arena, &command.arguments, python, "-B", own_headers(task, "check/try_libraries.py"),
        extension->project.torch.root, runtime, extension->project.name, ours.path, theirs.path);
    Output output;
    if (!run_command(task, &command, &output)) return false;
    if (!output.succeeded)
        return task_fail(task, KJIT_ERROR_SYSTEM, "the libraries could not be tried:\n%s", output.text);
    read_outcomes(arena, &ours);
    read_outcomes(arena, &theirs);
    if (theirs.error) {
        add_note(findings, "launches and bindings were not compared, as PyTorch's build does not load: %s",
                 theirs.error);
    } else if (ours.error) {
        add_difference(findings, "the library does not load: %s", ours.error);
    } else {
        const char *how = first_difference(arena, "binds", ours.bindings, theirs.bindings);
        if (how) add_difference(findings, "the library %s", how);
        compare_variables(findings, &ours, &theirs);
        *compared = compare_stubs(findings, &ours, &theirs);
    }
    return compare_loader_flags(task, extension, folder, findings);
}
