// What a compilation read, worked out from its runs of the preprocessor.
#pragma once

#include "daemon/compile/compilation.h"

typedef struct {
    const char *folder;   // of the scratch files
    double started;       // from note_compiler_start
    Strings depfiles;     // of every run of the host compiler, with system headers
    Strings texts;        // the preprocessed files
    Strings host_command; // of one such run, without its source and output
    Strings variables;
} Reading;

// Sets the product's inputs. Pins it if it depends on where the project is, and makes it transient if on the time.
bool record_reading(Task *task, const Compilation *compilation, const Reading *reading, Product *product);
