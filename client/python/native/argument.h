// From Python values to a kernel's arguments. libkjit then checks them against the parameters.
#pragma once

#include "client/python/native/array.h"

// What one launch holds on to.
typedef struct {
    ModuleObject *module;
    ArrayView *views, **last; // all that were opened, in order; only arrays have a kind
    struct Nested *nested;    // room for what is inside structs
} Holdings;

static inline void holdings_start(Holdings *holdings, ModuleObject *module) {
    *holdings = (Holdings){module, NULL, &holdings->views};
}
void holdings_release(Holdings *holdings);

// Fills an argument and a view for each of the tuple's values, which are as many as the kernel's parameters. A template
// becomes its instance. False with an exception that names the parameter.
bool read_arguments(Holdings *holdings, kjit_kernel **kernel, bool is_template, PyObject *values, size_t count,
                    kjit_arg *args, ArrayView *views);
