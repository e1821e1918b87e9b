// Turns a compiler's log into a few lines about the user's own code.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *name; // as the log gives it
    Bytes text;       // quoted from where the compiler quotes nothing
    Strings installed_dirs;
    const char *(*remedy_for)(const char *missing_header); // optional, and may give NULL
} LoggedSource;

typedef struct {
    const char *file, *message; // the file is the user's where the log leads back to one; NULL when it names none
    unsigned line, column;
    Strings quote;
    bool is_elsewhere; // it arose in an installed header, and the place is of the user's line that led there
} Diagnostic;
typedef LIST(Diagnostic) Diagnostics;

// Reads the errors of GCC, Clang, NVRTC, nvcc and linkers, in the order given.
Diagnostics parse_errors(Arena *arena, const char *log, const LoggedSource *source);

json_t *diagnostic_to_json(const Diagnostic *diagnostic, const char *severity); // as a reply has it

// Fails the task with the first errors, and attaches the whole log.
bool fail_with_log(Task *task, const char *log, const LoggedSource *source);

// The same for an error that kjit itself finds. The column counts from 1.
bool fail_at(Task *task, const LoggedSource *source, const char *file, unsigned line, unsigned column,
             const char *message);

bool is_cccl_header(const char *header);
bool is_nvidias_header(const char *header);
const char *remedy_for_host_header(const char *header); // or NULL

bool is_below_any(const char *path, Strings folders);
