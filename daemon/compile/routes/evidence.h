// What a failed run's log says: its first error, whose line that is, and which name the compiler missed.
#pragma once

#include "daemon/compile/headers/header_index.h"
#include "daemon/compile/routes/unit.h"
#include "daemon/toolchain/diagnostics.h"

typedef struct {
    Task *task;
    const Unit *unit;
    const char *log, *message;
    Diagnostic error;
    bool is_users;   // it is placed, or leads back, to one of the user's lines
    bool arose_here; // in that line itself or a macro that it calls, rather than in a library's template
    Tokens line;     // as the compiler quotes it
} Evidence;

// These read the failure that the task has just had. The message is "" when the log has no error.
Evidence gather_evidence(Task *task, const Unit *unit);
Diagnostics all_errors(Task *task, const Unit *unit);
Diagnostic first_error(Task *task, const Unit *unit);

// The error as a reason for a slower plan.
Reason reason_from(const Evidence *e);

// The name that a message says is unknown, without its namespaces.
const char *unknown_name(Arena *arena, const char *message);

// Whether the error is about a name that PyTorch's real headers, or those that they include, may declare.
bool lacks_real_name(const Evidence *e);

// One of PyTorch's, in any namespace; or NULL.
const char *header_that_declares(Task *task, const Unit *unit, const char *name);

// Leaves the task's failure alone.
bool load_common_index(Task *task, const Unit *unit, HeaderIndex *index);
