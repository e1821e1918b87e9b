// Where a request's time goes: each compiler's run and each wait, for the source file that it served.
//
// A timeline belongs to one request, and nothing of it reaches a key or a product. Every function here does nothing for
// a request that has none.
#pragma once

#include "daemon/build/request.h"

// A run is all the compiler commands below one `kjit run`.
typedef enum { BUILD_EXTENSION, BUILD_WARM, BUILD_COMMAND, BUILD_RUN, BUILD_FIRST_USE } BuildKind;
extern const char *const BUILD_KINDS[];

typedef struct {
    Account account;
    const char *stage; // "cicc", or for a wait "queue" or "shared step"
    bool is_wait;
    double start, end; // since the request arrived; `end` is 0 until then
    double processor_seconds;
} Span;

typedef struct {
    const char *path;
    bool is_done;
    double own_seconds; // of the daemon's threads
} TimedFile;

// The request's threads write it, and the loop reads it for progress, all under the lock.
typedef struct Timeline {
    pthread_mutex_t lock;
    Arena arena;
    BuildKind kind;
    const char *name;
    size_t expected_parts; // shown until the files are known, or for a build that has none
    int parts_done;        // of such a build
    LIST(TimedFile) files;
    LIST(Span *) spans;
    double own_seconds, own_setup_seconds; // of the daemon's threads, for no file
    struct Group *group;                   // this and the next are status.c's, under its lock
    struct Timeline *next_member;
} Timeline;

// On the request's first thread, before it starts any other.
void start_timeline(Task *task, BuildKind kind, const char *name, size_t expected_parts);
void set_timed_files(Task *task, Strings paths);

// The task works for that file from now on, or for none if it is NULL.
void work_for_file(Task *task, const char *path);
void mark_file_done(Task *task);
void mark_part_done(Task *task); // in a build that has no files

// The task makes that step from now on. Returns the account to go back to.
Account work_for_step(Task *task, const char *kind, const char *name);
void switch_account(Task *task, Account account);

// Gives the task what this thread has used of the processor since its last such call.
void count_own_time(Task *task);

Span *begin_stage(Task *task, const char *stage);
Span *begin_wait(Task *task, const char *stage);
void end_span(Task *task, Span *span, double processor_seconds);

// For people: what a step of that kind does for later builds, such as "precompiling headers". Else NULL.
const char *describe_setup(const char *kind);
