// What an nvcc command would run, as `nvcc --dryrun` prints it. By then nvcc has applied a site's script, option files,
// NVCC_PREPEND_FLAGS and its profile, so nothing else need know of those.
//
// nvcc is asked about a file that isn't there, STAGE_SOURCE, and its temporary files are renamed into STAGE_FOLDER. So
// one answer serves every source, and is remembered wherever nothing unseen could change it.
#pragma once

#include "daemon/build/request.h"

#define STAGE_FOLDER "/kjit-stages"
#define STAGE_SOURCE STAGE_FOLDER "/source.cu"

typedef enum {
    STAGE_PREPROCESS,   // the host compiler's -E: once for the host, and once for each virtual architecture
    STAGE_CUDAFE,       // turns the host's pass into plain C++
    STAGE_CICC,         // turns a device pass into PTX, and writes the kernels' stubs
    STAGE_PTXAS,        // has no output where it only checks PTX that is packed as it is
    STAGE_FATBINARY,    // packs cubins and PTX
    STAGE_HOST_COMPILE, // of cudafe++'s output, which includes the stubs and the fatbin
    STAGE_OTHER
} StageKind;

typedef struct {
    StageKind kind;
    Strings command;            // the program is as nvcc names it: see stage_program
    Strings options;            // the command without its program and the files that pass between stages
    const char *input, *output; // either may be NULL
} Stage;

typedef enum {
    NVCC_NOT_ASKED,
    NVCC_REFUSED,    // there is none, or it fails on these flags
    NVCC_UNREADABLE, // it printed what is no list of simple commands, or a wrapper failed
    NVCC_ANSWERED
} NvccAnswer;

typedef struct {
    NvccAnswer answer;
    Strings command;       // that was asked about, with the program's path
    LIST(Stage) list;      // in an order in which they can be run
    Strings variables;     // NAME=VALUE, that nvcc sets for them
    const char *folder;    // the real nvcc's own, whatever led to it
    const char *identity;  // of that nvcc, its tools and any script before it, wherever they are installed
    bool is_itself;        // no wrapper, so that the same flags always mean the same
    Strings warnings;      // nvcc's own lines
    const char *depfile;   // that nvcc itself writes, from the passes so far; or NULL
    size_t before_depfile; // how many stages it has run by then
} NvccStages;

// The command has no source, output or -c. Fails only if the request is cancelled, or nvcc can't be run to its end.
bool ask_nvcc(Task *task, Strings command, NvccStages *out);

// The same for a whole command, with its source and output. The answer has no identity, and is not remembered.
bool ask_nvcc_about_file(Task *task, Strings command, NvccStages *out);

// The path of the stage's program, on the PATH that nvcc gives it; or NULL.
const char *stage_program(Task *task, const NvccStages *stages, const Stage *stage);
