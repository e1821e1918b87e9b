// The jobs of a file on its way to an object, once it is preprocessed, by the part that each plays.
#pragma once

#include "daemon/compile/stages/guard.h"
#include "daemon/compile/stages/schedule.h"

typedef struct {
    Job *job; // of the front end that reads it
    Bytes text;
    KernelText parts;
} TextPass;

typedef struct {
    const Compilation *compilation;
    const char *folder;
    double started; // from note_compiler_start
    Jobs jobs;
    TextPass host;
    LIST(TextPass) devices;
    const TextPass *with_stubs; // the device pass whose stubs the host code includes
    Job *fatbinary, *host_compile;
    const char *module_id, *stubs, *fatbin; // the names of files in the folder
} FilePasses;

// False, with no failure, unless the jobs are those of a whole program's device code inside a plain object.
bool read_file_passes(Task *task, const Compilation *compilation, Jobs jobs, FilePasses *out);

// The word after the option, or NULL.
const char *value_in_command(const Stage *stage, const char *option);

// A file of the folder. A NUL follows it.
bool read_stage_file(Task *task, const FilePasses *passes, const char *name, Bytes *out);

// Runs the front ends that are pending with no kernel wanted: cudafe++, and cicc for the stubs. That gives the real
// host code, and the list of instances. False, with no failure and the jobs pending again, if either refuses.
bool run_skeleton(Task *task, FilePasses *passes, Bytes *ptx);

// The same, but cudafe++ has the text as it is, and so gives all of its messages.
bool run_device_skeleton(Task *task, FilePasses *passes, Bytes *ptx);

// Once cicc has run. Host code reads a managed variable, and binds a texture reference, with no call that kjit sees.
bool registers_only_kernels_and_variables(Task *task, const FilePasses *passes);

// Its information names every function of the module, so that can't be cut up.
bool has_device_debugging(const FilePasses *passes);

// Back to the preprocessed texts. The depfile is the host compile's, which taking a kept object clears.
void start_again(Task *task, FilePasses *passes, const char *host_depfile);
