// Runs cudafe++ or cicc from a snapshot. Files differ in their names as well as their text, so the program is given
// aliases for the names, and its outputs get the real ones back.
#pragma once

#include "daemon/compile/snapshot/process.h"
#include "daemon/compile/tool.h"

typedef struct {
    Command command;      // as nvcc would run it, with its files in the folder
    const char *identity; // of the toolkit
    const char *folder;
    Strings reads; // the names of those files that it doesn't write
    bool is_lazy;  // so it gives only some of nvcc's warnings in any case
} FrontEnd;

// Whether the word is the name or path of a file, and not an option.
bool names_a_file(const FrontEnd *front_end, const char *const *word);

// The path of the preprocessed text, or NULL.
const char *input_of(const FrontEnd *front_end);

// The same for all runs that differ only in those names and in the text.
Key key_of_options(Task *task, const FrontEnd *front_end);

// With no `out`, it only reads the prefix, for which it needs no file but the text.
Served run_from_snapshot(Task *task, const FrontEnd *front_end, Outcome *out);
