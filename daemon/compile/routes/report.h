// What users are told of how a file was built.
#pragma once

#include "daemon/compile/routes/unit.h"

bool has_missed_plan(const Unit *unit);

// Empty only for a file that was built in the quickest way that KJIT_DEVICE_COMPILER allows.
const char *reason_of(Arena *arena, const Unit *unit);

// "g++", "g++, nvrtc", or "nvcc" where that has the whole file.
const char *compilers_of(Arena *arena, const Unit *unit);

const char *warnings_of(Arena *arena, const Unit *unit);
