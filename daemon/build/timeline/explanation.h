// A finished timeline as `kjit explain` gives it (docs/slow-builds.md), and the keeping of the latest ones.
#pragma once

#include "daemon/build/timeline/timeline.h"

// One with no file and no time. `started` is a Unix time.
json_t *new_explanation(Arena *arena, BuildKind kind, const char *name, double started);

// `part` is a file, "setup" or "other".
void add_to_stage(json_t *part, const char *stage, double seconds);

// Once the request's other threads have ended. The caller adds what it knows to each of the "files": "route",
// "compilers" and "reason".
json_t *explain_timeline(Task *task, bool has_failed);

// The processor seconds of a file's stages, which spaces separate.
double seconds_in(const json_t *file, const char *stages);

// Advice in the same words is given once, with the sum. add_advice leaves out what would save little.
void add_saving(json_t *explanation, double seconds, const char *advice);
void add_advice(json_t *explanation, double seconds, const char *advice);

// Adds the table for people, as "text", and keeps it all for `kjit explain`.
void keep_explanation(Task *task, json_t *explanation);

// The same for a compiler's command, but below `kjit run` it is joined to that run's other commands.
void keep_command_explanation(Task *task, json_t *explanation);

bool explain_build(Task *task, Frame *reply);
