// Makes one explanation of those of the compiler commands below a `kjit run`.
#pragma once

#include "daemon/build/timeline/timeline.h"

// `run` is the result of an earlier call, or NULL. Neither is changed.
json_t *join_explanations(Arena *arena, const json_t *run, const json_t *command);
