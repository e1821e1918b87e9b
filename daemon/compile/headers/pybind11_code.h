// pybind11's inline functions are most of the code of a file that binds a class. "#pragma interface" makes g++ leave
// out those of a header, except in a file that has "#pragma implementation", which is helpers/pybind11.cpp. pybind11's
// namespace is hidden, so each library has its own copy either way.
//
// Those that return text return NULL when the system fails.
#pragma once

#include "daemon/compile/headers/precompiled.h"

// As if each file began with the pragma.
const char *interface_pragmas(Arena *arena, Strings quoted_files, const char *name, bool is_implementation);

// Whether sources over this header need that helper. It comes with and without NDEBUG.
bool leaves_out_pybind11(const Precompiled *header);
bool has_ndebug(const Precompiled *header);

// The header's text, with the pragmas.
const char *without_pybind11s_code(Task *task, const Precompiled *header);

// The lines that such a source needs after that header, and those that the helper needs before its own.
const char *pragmas_for_source(Task *task, const Precompiled *header);
const char *pragmas_for_helper(Task *task, const Project *project);
