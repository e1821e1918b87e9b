// One file's stages, each started as soon as the files that it reads are there.
#pragma once

#include "daemon/compile/stages/stage.h"

typedef enum { JOB_PENDING, JOB_DONE, JOB_FAILED } JobState;

// One that is marked as done beforehand is not run.
typedef struct {
    StageRun run;
    JobState state;
} Job;
typedef LIST(Job) Jobs;

// Their files are in the folder.
Jobs plan_jobs(Arena *arena, const Compilation *compilation, const char *folder);

// A set of kinds of stage.
#define ONLY(kind) (1U << (kind))
enum { EVERY_STAGE = -1 };

// Runs the pending jobs of those kinds, up to the first that fails. Fails only when one can't be run to its end.
bool run_jobs(Task *task, Jobs jobs, unsigned kinds);

bool has_failed(Jobs jobs);
bool is_silent(const Job *job);

// Back to before it was run.
void reset_job(Arena *arena, Job *job);
