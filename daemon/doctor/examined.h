// The client's Python and PyTorch, as read from their files, and the problems found so far.
#pragma once

#include "daemon/build/request.h"
#include "daemon/doctor/shared_object.h"

// A member is NULL when there is no such thing.
typedef struct {
    Task *task;
    const char *python, *python_version, *python_include_dir;
    const char *torch_root, *torch_version, *torch_cuda, *torch_hip;
    bool has_cxx11_abi;
    json_t *problems;
} Examined;

// From the request's "python" and "torch".
bool read_examined(Task *task, Examined *examined);

// Maps a file. False, with no failure, unless it is a library or program.
bool open_shared_object(Task *task, const char *path, SharedObject *out);
bool open_torch_library(const Examined *examined, const char *name, SharedObject *out);

// `cause` is one of the words in docs/doctor.md.
void add_problem(Examined *examined, const char *cause, const char *remedy, const char *format, ...) PRINTF_LIKE(4);
void write_problems(const Examined *examined, Text *text);

// What follows `mark` in the text, up to any of `ends`, or NULL.
const char *text_after(Arena *arena, const char *text, const char *mark, const char *ends);
const char *text_in_file(Arena *arena, const char *folder, const char *name, const char *mark, const char *ends);
int major_version(const char *text); // 0 for NULL
