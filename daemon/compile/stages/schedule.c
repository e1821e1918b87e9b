// Stages are taken up in nvcc's order, and wait only for earlier ones, so some stage can always run.
#include "daemon/compile/stages/schedule.h"

#include "daemon/compile/stages/plan.h"
#include "daemon/compile/tool.h"

// The lock guards the jobs' states.
typedef struct {
    Jobs jobs;
    unsigned kinds;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} Schedule;

typedef struct {
    Schedule *schedule;
    Job *job;
} Turn;

Jobs plan_jobs(Arena *arena, const Compilation *compilation, const char *folder) {
    Jobs jobs = {0};
    Strings written = {0};
    EACH(stage, compilation->stages.list) {
        StageRun run = {.compilation = compilation, .stage = stage, .folder = folder, .outcome = new_outcome(arena)};
        Strings names = files_of_stage(arena, stage);
        EACH(name, names) ADD(arena, strings_contain(written, *name) ? &run.reads : &run.writes, *name);
        strings_extend(arena, &written, run.writes);
        if (stage->kind == STAGE_PREPROCESS || stage->kind == STAGE_HOST_COMPILE)
            run.depfile = arena_format(arena, "%s/kjit-%zu.d", folder, jobs.count);
        PUSH(arena, &jobs, (Job){.run = run});
    }
    return jobs;
}

static bool is_due(const Schedule *schedule, const Job *job) {
    return job->state == JOB_PENDING && (schedule->kinds & ONLY(job->run.stage->kind));
}

// The host compile includes the stubs and the fatbin, which its command doesn't name.
static bool waits_for(const Job *job, const Job *earlier) {
    EACH(name, job->run.reads) {
        if (strings_contain(earlier->run.writes, *name)) return true;
    }
    return job->run.stage->kind == STAGE_HOST_COMPILE;
}

static JobState state_of_earlier_jobs(const Schedule *schedule, const Job *job) {
    JobState state = JOB_DONE;
    for (const Job *earlier = schedule->jobs.items; earlier < job; earlier++) {
        if (earlier->state == JOB_FAILED) return JOB_FAILED;
        if (is_due(schedule, earlier) && waits_for(job, earlier)) state = JOB_PENDING;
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

static bool is_preprocessing(const Schedule *schedule, const Job *job) {
    for (const Job *earlier = schedule->jobs.items; earlier < job; earlier++)
        if (earlier->run.stage->kind == STAGE_PREPROCESS && is_due(schedule, earlier)) return true;
    return false;
}

static bool get_ahead(Task *task, Schedule *schedule, const Job *job) {
    const Job *cudafe = schedule->jobs.items;
    while (cudafe < job && cudafe->run.stage->kind != STAGE_CUDAFE) cudafe++;
    if (job->run.stage->kind != STAGE_CICC || cudafe == job) return true;
    pthread_mutex_lock(&schedule->lock);
    while (is_preprocessing(schedule, job)) pthread_cond_wait(&schedule->changed, &schedule->lock);
    bool is_waiting = state_of_earlier_jobs(schedule, job) == JOB_PENDING;
    pthread_mutex_unlock(&schedule->lock);
    return !is_waiting || read_ahead_of(task, &job->run, &cudafe->run);
}

static bool run_when_ready(Task *task, void *item) {
    Schedule *schedule = ((Turn *)item)->schedule;
    Job *job = ((Turn *)item)->job;
    JobState earlier;
    bool may_go_on = get_ahead(task, schedule, job);
    pthread_mutex_lock(&schedule->lock);
    while ((earlier = state_of_earlier_jobs(schedule, job)) == JOB_PENDING)
        pthread_cond_wait(&schedule->changed, &schedule->lock);
    pthread_mutex_unlock(&schedule->lock);
    bool has_ended =
        may_go_on && (earlier == JOB_FAILED || (run_stage(task, &job->run) && hide_scratch_folder(task, &job->run)));
    pthread_mutex_lock(&schedule->lock);
    job->state = earlier == JOB_DONE && has_ended && !job->run.outcome.status ? JOB_DONE : JOB_FAILED;
    pthread_cond_broadcast(&schedule->changed);
    pthread_mutex_unlock(&schedule->lock);
    return has_ended;
}

bool run_jobs(Task *task, Jobs jobs, unsigned kinds) {
    Schedule schedule = {
        .jobs = jobs, .kinds = kinds, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    LIST(Turn) turns = {0};
    EACH(job, jobs) {
        if (is_due(&schedule, job)) PUSH(task->arena, &turns, (Turn){&schedule, job});
    }
    return in_parallel(task, run_when_ready, turns.items, turns.count, sizeof(Turn));
}

bool has_failed(Jobs jobs) {
    EACH(job, jobs) {
        if (job->state == JOB_FAILED) return true;
    }
    return false;
}

bool is_silent(const Job *job) {
    return job->state == JOB_DONE && !job->run.outcome.out.size && !job->run.outcome.errors.size;
}

void reset_job(Arena *arena, Job *job) {
    job->state = JOB_PENDING;
    job->run.outcome = new_outcome(arena);
}
