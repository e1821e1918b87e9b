// What the extension builder's steps share in running compilers.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/toolchain/diagnostics.h"

enum { SMALL_JOB_MEGABYTES = 600, LARGE_JOB_MEGABYTES = 2500 };

// For diagnostics about a source, or about none in particular.
LoggedSource logged_source(Task *task, const Project *project, const Source *source);

// Runs a compiler or linker, and makes the file that it writes the product's payload.
bool make_output(Task *task, const LoggedSource *source, Strings arguments, int megabytes, const char *output,
                 Product *product);

// The same, for a small tool such as ld, whose file is wanted and whose warnings are not.
bool make_bytes(Task *task, const Project *project, Strings arguments, const char *output, Bytes *out);

// As step_run, for what later builds need too: a client that gives up does not throw the work away.
CacheEntry *run_lasting_step(Task *task, Step *step);

// Adds the files that flags name and no depfile lists: @FILE, objects, and the libraries in the user's -L folders.
void key_add_flag_files(Task *task, KeyBuilder *key, Strings flags);
