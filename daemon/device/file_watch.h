// Learns exactly which files a compiler library reads and looks for, by standing in for this process's fopen.
//
// The library is handed a copy of the bytes that were hashed, so a file edited during a compile can't make the
// record wrong. NVRTC has no dependency output, and none would list the paths that it found empty.
#pragma once

#include "daemon/support/text.h"

typedef struct {
    Arena *arena;
    const char *folder; // the working folder
    Strings installed_dirs;
    json_t *inputs;
    Bytes (*edit)(Arena *arena, Bytes text, Strings context); // of each file of the user's, or NULL
    Strings edit_context;
    const char *marker;       // a path whose opening sets `before_marker`, or NULL
    json_t *before_marker;    // a copy of the inputs at that moment
    bool saw_any, incomplete; // a library that opened nothing this way can't be vouched for
} FileWatch;

// Watches the calling thread until it is called with NULL.
void watch_files(FileWatch *watch);
