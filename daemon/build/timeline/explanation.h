// A finished timeline as `kjit explain` gives it (docs/slow-builds.md), and the keeping of the latest ones.
#pragma once

#include "daemon/build/timeline/timeline.h"

// Once the request's other threads have ended. The caller adds what it knows to each of the "files": "route",
// "compilers" and "reason".
json_t *explain_timeline(Task *task, bool has_failed);

// The processor seconds of a file's stages, which spaces separate.
double seconds_in(const json_t *file, const char *stages);

// Leaves out what would save little.
void add_advice(json_t *explanation, double seconds, const char *advice);

// Adds the table for people, as "text", and keeps it all for `kjit explain`.
void keep_explanation(Task *task, json_t *explanation);

bool explain_build(Task *task, Frame *reply);
