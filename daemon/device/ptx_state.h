// What a module has that another one of the same file would need to share. The text can hide a variable, or a pointer
// to a function, behind a macro or a template. The PTX can't.
#pragma once

#include "daemon/support/table.h"
#include "daemon/support/text.h"

typedef struct {
    Strings variables; // the symbols of the source's own that it uses
    bool calls_through_pointer, takes_function_address;
} PtxState;

// `names` are those that the source has.
PtxState read_ptx_state(Arena *arena, Bytes ptx, const Table *names);

// Whether the module means the same whatever other modules its file has.
static inline bool stands_alone(PtxState state) {
    return !state.variables.count && !state.calls_through_pointer && !state.takes_function_address;
}
