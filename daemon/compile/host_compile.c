#include "daemon/compile/host_compile.h"

#include <dirent.h>

#include "cache/inputs.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/reading.h"
#include "daemon/compile/tool.h"

enum { PREPROCESS_MEGABYTES = 200, COMPILE_MEGABYTES = 1500 };

typedef struct {
    Command command;
    Outcome outcome;
} HostRun;

static bool perform(Task *task, void *item) {
    HostRun *run = item;
    return run_tool(task, run->command, &run->outcome);
}

static size_t count_files(const char *folder) {
    DIR *listing = opendir(folder);
    size_t count = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) count += *entry->d_name != '.';
    if (listing) closedir(listing);
    return count;
}

static bool keep_depfile(Task *task, const char *path, const char *target, Product *product) {
    Bytes text;
    if (!arena_read_file(task->arena, path, MAX_INPUT_BYTES, &text) || !starts_with(text.data, target) ||
        json_object_set_new(product->meta, "depfile", json_string(text.data + strlen(target))) != 0)
        return decline(task, "its depfile can't be kept");
    return true;
}

// The compiler's own depfile may leave out system headers, or all that a precompiled header holds. So the preprocessor
// runs beside it, and also shows where __FILE__ is used.
bool compile_for_host(Task *task, Compilation *compilation, Product *product) {
    Arena *arena = task->arena;
    const Depfile *depfile = &compilation->depfile;
    Reading reading = {.folder = scratch_folder(task)};
    if (!reading.folder || !check_tool_options(task, compilation->flags)) return false;
    ADD(arena, &reading.host_command, compilation->program);
    strings_extend(arena, &reading.host_command, compilation->flags);
    ADD(arena, &reading.texts, arena_format(arena, "%s/text.ii", reading.folder));
    ADD(arena, &reading.depfiles, arena_format(arena, "%s/text.d", reading.folder));
    const char *object = arena_format(arena, "%s/object.o", reading.folder),
               *rule = arena_format(arena, "%s/object.d", reading.folder);

    HostRun runs[] = {{.command.megabytes = COMPILE_MEGABYTES}, {.command.megabytes = PREPROCESS_MEGABYTES}};
    Strings *compile = &runs[0].command.arguments, *preprocess = &runs[1].command.arguments;
    strings_extend(arena, compile, reading.host_command);
    ADD(arena, compile, compilation->source, "-o", object);
    if (depfile->path)
        ADD(arena, compile, depfile->omits_system_headers ? "-MMD" : "-MD", "-MF", rule, "-MT", depfile->target,
            depfile->has_phony_targets ? "-MP" : NULL);
    strings_extend(arena, preprocess, reading.host_command);
    ADD(arena, preprocess, "-E", "-w", compilation->source, "-o", reading.texts.items[0], "-MD", "-MF",
        reading.depfiles.items[0]);

    reading.started = note_compiler_start();
    if (!in_parallel(task, perform, runs, COUNT(runs), sizeof *runs) ||
        !add_outcome(task, &compilation->outcome, &runs[0].outcome))
        return false;
    if (runs[1].outcome.status) return decline(task, "it compiles, but can't be preprocessed");
    if (count_files(reading.folder) != COUNT(runs) + 1 + (depfile->path != NULL))
        return decline(task, "the compiler writes other files too");
    if (hides_paths_in_output(compilation->flags)) inputs_pin(product->inputs);
    return (!depfile->path || keep_depfile(task, rule, depfile->target, product)) &&
           record_reading(task, compilation, &reading, product) && map_output(task, object, &product->payload);
}
