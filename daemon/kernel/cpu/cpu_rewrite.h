// Turns preprocessed CUDA C++ into C++ for the `cpu` backend, leaving every token on its line.
#pragma once

#include "daemon/syntax/outline.h"

typedef struct {
    Text text;
    Items outline;   // of the user's part
    unsigned column; // of the reason, counted from 1
} CpuRewrite;

// An reason here is the user's error, such as inline PTX. Files below `installed_dirs` are copied as they are.
Reason rewrite_for_cpu(Arena *arena, Bytes preprocessed, Strings installed_dirs, CpuRewrite *out);
