// Stages are taken up in nvcc's order, and wait only for earlier ones, so some stage can always run. Their messages are
// put in that order too, up to the first failure, which is where nvcc would have stopped.
#include "daemon/compile/stages/pipeline.h"

#include "cache/inputs.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/stages/depfile.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/compile/stages/stage.h"
#include "daemon/compile/tool.h"
#include "util/elf.h"

typedef enum { JOB_PENDING, JOB_DONE, JOB_FAILED } JobState;

typedef struct Job {
    StageRun run;
    JobState state; // under the lock
    struct Pipeline *pipeline;
} Job;

typedef struct Pipeline {
    LIST(Job) jobs;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Pipeline;

// The host compile includes the stubs and the fatbin, which its command doesn't name.
static bool waits_for(const Job *job, const Job *earlier) {
    EACH(name, job->run.reads) {
        if (strings_contain(earlier->run.writes, *name)) return true;
    }
    return job->run.stage->kind == STAGE_HOST_COMPILE;
}

static JobState state_of_earlier_jobs(const Job *job) {
    JobState state = JOB_DONE;
    for (const Job *earlier = job->pipeline->jobs.items; earlier < job; earlier++) {
        if (earlier->state == JOB_FAILED) return JOB_FAILED;
        if (earlier->state == JOB_PENDING && waits_for(job, earlier)) state = JOB_PENDING;
    }
    return state;
}

// A text that kjit has written lies in the scratch folder, whose name would make every later stage's key a new one.
static bool hide_scratch_folder(Task *task, const StageRun *run) {
    if (run->stage->kind != STAGE_PREPROCESS || run->outcome.status ||
        !path_below(run->compilation->source, run->folder))
        return true;
    const char *name = base_name(run->stage->output);
    Bytes text;
    if (!arena_read_file(task->arena, absolute_path(task->arena, run->folder, name), MAX_PAYLOAD_BYTES, &text))
        return decline(task, "the preprocessed text can't be read");
    return scratch_file(task, run->folder, name,
                        string_bytes(replace_all(task->arena, text.data, run->folder, STAGE_FOLDER)));
}

static bool is_preprocessing(const Job *job) {
    for (const Job *earlier = job->pipeline->jobs.items; earlier < job; earlier++)
        if (earlier->run.stage->kind == STAGE_PREPROCESS && earlier->state == JOB_PENDING) return true;
    return false;
}

static bool get_ahead(Task *task, const Job *job) {
    Pipeline *pipeline = job->pipeline;
    const Job *cudafe = pipeline->jobs.items;
    while (cudafe < job && cudafe->run.stage->kind != STAGE_CUDAFE) cudafe++;
    if (job->run.stage->kind != STAGE_CICC || cudafe == job) return true;
    pthread_mutex_lock(&pipeline->lock);
    while (is_preprocessing(job)) pthread_cond_wait(&pipeline->changed, &pipeline->lock);
    bool is_waiting = state_of_earlier_jobs(job) == JOB_PENDING;
    pthread_mutex_unlock(&pipeline->lock);
    return !is_waiting || read_ahead_of(task, &job->run, &cudafe->run);
}

static bool run_when_ready(Task *task, void *item) {
    Job *job = item;
    Pipeline *pipeline = job->pipeline;
    JobState earlier;
    bool may_go_on = get_ahead(task, job);
    pthread_mutex_lock(&pipeline->lock);
    while ((earlier = state_of_earlier_jobs(job)) == JOB_PENDING)
        pthread_cond_wait(&pipeline->changed, &pipeline->lock);
    pthread_mutex_unlock(&pipeline->lock);
    bool has_ended =
        may_go_on && (earlier == JOB_FAILED || (run_stage(task, &job->run) && hide_scratch_folder(task, &job->run)));
    pthread_mutex_lock(&pipeline->lock);
    job->state = earlier == JOB_DONE && has_ended && !job->run.outcome.status ? JOB_DONE : JOB_FAILED;
    pthread_cond_broadcast(&pipeline->changed);
    pthread_mutex_unlock(&pipeline->lock);
    return has_ended;
}

static void add_jobs(Arena *arena, const Compilation *compilation, Pipeline *pipeline, Reading *reading) {
    Strings written = {0};
    EACH(stage, compilation->stages.list) {
        StageRun run = {.compilation = compilation, .stage = stage, .folder = reading->folder};
        Strings names = files_of_stage(arena, stage);
        EACH(name, names) ADD(arena, strings_contain(written, *name) ? &run.reads : &run.writes, *name);
        strings_extend(arena, &written, run.writes);
        if (stage->kind == STAGE_PREPROCESS || stage->kind == STAGE_HOST_COMPILE) {
            run.depfile = arena_format(arena, "%s/kjit-%zu.d", reading->folder, pipeline->jobs.count);
            ADD(arena, &reading->depfiles, run.depfile);
        }
        PUSH(arena, &pipeline->jobs, (Job){.run = run, .pipeline = pipeline});
    }
}

static Strings preprocessed_files(Arena *arena, const NvccStages *stages, size_t stage_count, const char *folder) {
    Strings paths = {0};
    for (const Stage *stage = stages->list.items; stage < stages->list.items + stage_count; stage++)
        if (stage->kind == STAGE_PREPROCESS)
            ADD(arena, &paths, replace_all(arena, stage->output, STAGE_FOLDER, folder));
    return paths;
}

static Strings preprocessor_command(Task *task, const Compilation *compilation) {
    const Stage *first = compilation->stages.list.items;
    Strings command = {0};
    ADD(task->arena, &command, stage_program(task, &compilation->stages, first));
    EACH(word, first->options) {
        if (!equal(*word, compilation->source)) ADD(task->arena, &command, *word);
    }
    return command;
}

// nvcc gives an anonymous namespace a name from the source's path, so that two copies of a file stay apart. A copy's
// object will do unless a linker could see such a name twice: it is exported from a library, or the file defines
// nothing that would stop two copies from being linked together. libcu++'s own, such as `ignore`, hold no state.
static bool exports_private_names(Bytes output) {
    ElfFile elf;
    if (!elf_open(&elf, output.data, output.size)) return false;
    bool has_private_name = false, has_strong_definition = false;
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&elf, i, &symbol);
        if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || symbol.st_shndx == SHN_UNDEF || starts_with(name, "_ZN4cuda"))
            continue;
        bool is_private = strstr(name, "_GLOBAL__N__") || strstr(name, "_INTERNAL_");
        if (is_private && ELF64_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT) return true;
        has_private_name |= is_private;
        has_strong_definition |= !is_private && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
    }
    return has_private_name && !has_strong_definition;
}

static bool depends_on_place(const Compilation *compilation, Bytes output) {
    EACH(stage, compilation->stages.list) {
        if (hides_paths_in_output(stage->options) || strings_contain(stage->options, "--device-c")) return true;
    }
    return exports_private_names(output);
}

static bool keep_depfile(Task *task, const Compilation *compilation, const char *folder, Product *product) {
    const NvccStages *stages = &compilation->stages;
    const char *rule = depfile_from_markers(task, compilation,
                                            preprocessed_files(task->arena, stages, stages->before_depfile, folder));
    return rule && (json_object_set_new(product->meta, "depfile", json_string(rule)) == 0 ||
                    decline(task, "a header's name is not UTF-8"));
}

bool run_pipeline(Task *task, Compilation *compilation, Reading *reading, Product *product) {
    Arena *arena = task->arena;
    const NvccStages *stages = &compilation->stages;
    Pipeline pipeline = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    add_jobs(arena, compilation, &pipeline, reading);
    reading->started = note_compiler_start();
    if (!in_parallel(task, run_when_ready, pipeline.jobs.items, pipeline.jobs.count, sizeof(Job))) return false;
    EACH(warning, stages->warnings) text_format(&compilation->outcome.errors, "%s\n", *warning);
    json_object_set_new(product->meta, "nvcc_log_bytes", json_integer((json_int_t)compilation->outcome.errors.size));
    EACH(job, pipeline.jobs) {
        if (!add_outcome(task, &compilation->outcome, &job->run.outcome)) return false;
    }
    reading->texts = preprocessed_files(arena, stages, stages->list.count, reading->folder);
    reading->host_command = preprocessor_command(task, compilation);
    reading->variables = stages->variables;
    return map_output(task, replace_all(arena, STAGE_OUTPUT, STAGE_FOLDER, reading->folder), &product->payload);
}

bool compile_by_stages(Task *task, Compilation *compilation, Product *product) {
    Reading reading = {.folder = scratch_folder(task)};
    if (!reading.folder || !ask_for_stages(task, compilation) || !run_pipeline(task, compilation, &reading, product))
        return false;
    if (depends_on_place(compilation, product->payload)) inputs_pin(product->inputs);
    return (!compilation->depfile.path || keep_depfile(task, compilation, reading.folder, product)) &&
           record_reading(task, compilation, &reading, product);
}
