// Over half of the code of a file with a torch::autograd::Function is autograd's own inline functions, and the
// templates that they call. As with pybind11's, "#pragma interface" leaves that to a helper (see pybind11_code.h).
//
// Some of those functions call what libtorch doesn't export, so a library with the whole helper would not load. Each
// object gets only the part that it reaches, which is what g++ would have put there.
#pragma once

#include "daemon/compile/headers/precompiled.h"

// With optimisation, g++ compiles those functions anyway, to inline them.
bool leaves_out_autograd(Arena *arena, const Precompiled *header);

// The header's layer with the pragmas, and the lines that a source needs after it. The latter may be "".
const char *without_autograds_code(Arena *arena, const Precompiled *header);
const char *autograd_pragmas_for_source(Arena *arena, const Precompiled *header);

CacheEntry *build_autograd_code(Task *task, const Precompiled *header);

// Replaces the bytes of the object at `path`, which lies in the scratch folder, by those with its part of the helper.
bool add_autograds_code(Task *task, const Precompiled *header, const char *folder, const char *path, Bytes *object);
