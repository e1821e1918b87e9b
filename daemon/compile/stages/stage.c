#include "daemon/compile/stages/stage.h"

#include <sys/stat.h>

#include "build_id.h"
#include "daemon/build/admission/queue.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/snapshot/host_header.h"
#include "daemon/compile/snapshot/snapshot.h"
#include "daemon/compile/tool.h"

// What a stage may need: so much, and so much more for each megabyte that it reads. Templates make this a rough guess.
static const struct {
    int least, for_each_megabyte;
} MEGABYTES[] = {
    [STAGE_PREPROCESS] = {200, 0}, [STAGE_CUDAFE] = {200, 200},  [STAGE_CICC] = {300, 500},
    [STAGE_PTXAS] = {200, 100},    [STAGE_FATBINARY] = {100, 2}, [STAGE_HOST_COMPILE] = {200, 150},
};
enum { MOST_MEGABYTES = 6000 };

static const char *path_of(Task *task, const StageRun *run, const char *name) {
    return arena_format(task->arena, "%s/%s", run->folder, name);
}

int megabytes_of_stage(StageKind kind, long long bytes) {
    long long wanted = MEGABYTES[kind].least + ((bytes * MEGABYTES[kind].for_each_megabyte) >> 20);
    return wanted < MOST_MEGABYTES ? (int)wanted : MOST_MEGABYTES;
}

static long long bytes_read(Task *task, const StageRun *run) {
    long long bytes = 0;
    EACH(name, run->reads) {
        struct stat status;
        if (stat(path_of(task, run, *name), &status) == 0) bytes += status.st_size;
    }
    return bytes;
}

static bool command_of(Task *task, const StageRun *run, Command *out) {
    Arena *arena = task->arena;
    const NvccStages *stages = &run->compilation->stages;
    *out = (Command){.megabytes = megabytes_of_stage(run->stage->kind, bytes_read(task, run)),
                     .variables = stages->variables};
    const char *program = stage_program(task, stages, run->stage);
    if (!program) return decline(task, "%s is missing", run->stage->command.items[0]);
    ADD(arena, &out->arguments, program);
    for (const char **word = run->stage->command.items + 1; *word; word++)
        ADD(arena, &out->arguments, replace_all(arena, *word, STAGE_FOLDER, run->folder));
    if (run->depfile) ADD(arena, &out->arguments, "-MD", "-MF", run->depfile);
    return true;
}

static FrontEnd front_end_of(const StageRun *run, Command command) {
    return (FrontEnd){.command = command,
                      .identity = run->compilation->toolkit.identity,
                      .folder = run->folder,
                      .reads = run->reads,
                      .is_lazy = run->is_lazy};
}

// ptxas can give each kernel to a thread. The number is fixed, as the cubin's note of the options holds it.
static bool gains_from_threads(Task *task, const StageRun *run) {
    enum { LEAST_BYTES = 1 << 20 }; // of PTX, which takes it about a second
    EACH(option, run->stage->options) {
        if (strstr(*option, "split-compile") || one_of(*option, "-g --device-debug -c --compile-only")) return false;
    }
    return run->stage->kind == STAGE_PTXAS && bytes_read(task, run) >= LEAST_BYTES;
}

// An older ptxas refuses the option, and any error should be in the words of nvcc's own command.
static bool run_on_threads(Task *task, Command command, Outcome *out) {
    Command threaded = command;
    threaded.arguments = (Strings){0};
    strings_extend(task->arena, &threaded.arguments, command.arguments);
    ADD(task->arena, &threaded.arguments, "--split-compile=8");
    return run_tool(task, threaded, out) && (!out->status || run_tool(task, command, out));
}

static bool run_program(Task *task, StageRun *run) {
    const Stage *stage = run->stage;
    Command command;
    if (!command_of(task, run, &command)) return false;
    if (stage->kind == STAGE_CUDAFE || stage->kind == STAGE_CICC) {
        FrontEnd front_end = front_end_of(run, command);
        return run_front_end(task, &front_end, &run->outcome);
    }
    if (gains_from_threads(task, run)) return run_on_threads(task, command, &run->outcome);
    if (stage->kind != STAGE_HOST_COMPILE || !stage->input) return run_tool(task, command, &run->outcome);
    HostStage host = {.command = command,
                      .options = stage->options,
                      .compilation = run->compilation,
                      .folder = run->folder,
                      .input = replace_all(task->arena, stage->input, STAGE_FOLDER, run->folder)};
    return run_host_stage(task, &host, &run->outcome);
}

// The payload is the files one after another, and "files" has their names and sizes.
static bool make_files(Task *task, void *context, Product *product) {
    StageRun *run = context;
    if (!run_program(task, run)) return false;
    if (run->outcome.status) return decline(task, "the stage failed");
    Text payload = text_new(task->arena);
    json_t *sizes = arena_json(task->arena, json_object());
    EACH(name, run->writes) {
        Bytes file;
        if (!arena_read_file(task->arena, path_of(task, run, *name), MAX_PAYLOAD_BYTES, &file))
            continue; // not all are written
        text_add_bytes(&payload, file.data, file.size);
        json_object_set_new(sizes, *name, json_integer((json_int_t)file.size));
    }
    json_object_set(product->meta, "files", sizes);
    store_messages(product->meta, &run->outcome);
    product->payload = text_bytes(&payload);
    return true;
}

static bool restore_files(Task *task, StageRun *run, const CacheEntry *entry) {
    Bytes rest;
    if (!entry_payload(task, entry, &rest)) return false;
    const char *name;
    json_t *size;
    json_object_foreach(json_object_get(entry->meta, "files"), name, size) {
        Bytes file = {rest.data, (size_t)json_integer_value(size)};
        if (file.size > rest.size || !strings_contain(run->writes, name))
            return decline(task, "entry %s is damaged", entry->key.hex);
        if (!scratch_file(task, run->folder, name, file)) return false;
        rest = (Bytes){rest.data + file.size, rest.size - file.size};
    }
    run->outcome = stored_messages(task->arena, entry->meta);
    return true;
}

static bool key_of_stage(Task *task, const StageRun *run, Key *out) {
    KeyBuilder key;
    key_start(&key, "stage " KJIT_COMPILE_RECIPE_ID);
    key_add(&key, run->compilation->toolkit.identity);
    key_add_strings(&key, run->stage->command);
    key_add_number(&key, run->is_lazy);
    if (hides_paths_in_output(run->stage->options)) key_add(&key, client_folder(task));
    EACH(name, run->reads) {
        Bytes file;
        if (!map_output(task, path_of(task, run, *name), &file)) return false;
        key_add_bytes(&key, file.data, file.size);
    }
    *out = key_finish(&key);
    return true;
}

bool run_stage(Task *task, StageRun *run) {
    StageKind kind = run->stage->kind;
    if (kind != STAGE_CUDAFE && kind != STAGE_CICC && kind != STAGE_PTXAS) return run_program(task, run);
    Step step = {.kind = "stage",
                 .name = arena_format(task->arena, "%s (%s)", compilation_name(run->compilation),
                                      base_name(run->stage->command.items[0])),
                 .make = make_files,
                 .context = run};
    if (!key_of_stage(task, run, &step.key)) return false;
    const CacheEntry *entry = step_run(task, &step);
    if (!entry) return run->outcome.status != 0;
    run->key = step.key;
    return step.made || restore_files(task, run, entry);
}

bool recall_stage(Task *task, StageRun *run, Key key) {
    const CacheEntry *entry = step_find(task, &(Step){.key = key});
    run->key = key;
    return entry && restore_files(task, run, entry);
}

// If cudafe++'s step is kept, cicc's most likely is. On a busy machine, a snapshot might not last until it is used.
bool read_ahead_of(Task *task, const StageRun *cicc, const StageRun *cudafe) {
    Step step = {0};
    Command command;
    if (!key_of_stage(task, cudafe, &step.key) || !command_of(task, cicc, &command)) return false;
    if (step_find(task, &step) || queue_running() >= task->request->job_limit) return true;
    FrontEnd front_end = front_end_of(cicc, command);
    return read_ahead(task, &front_end);
}
