// Turns preprocessed CUDA C++ into C++ for the `cpu` backend, leaving every token on its line.
#pragma once

#include "daemon/syntax/outline.h"

typedef struct {
    Text text;
    Items outline;   // of the user's part
    unsigned column; // of the reason, counted from 1
} CpuRewrite;

// A reason here is the user's error, such as inline PTX. Files below `installed_dirs` are copied as they are.
// `clashes` are names that both the user and the host's libraries declare: the user's get other ones.
Reason rewrite_for_cpu(Arena *arena, Bytes preprocessed, Strings installed_dirs, Strings clashes, CpuRewrite *out);
