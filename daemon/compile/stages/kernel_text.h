// Where the kernels' bodies lie in a preprocessed file, and what the rest of it means to each compiler.
//
// This needs no understanding of C++. A kernel that it misses stays a part of the rest, and so is in every digest.
#pragma once

#include "daemon/support/text.h"

typedef struct {
    size_t start, end; // with its braces
    bool is_template;
    Key place;  // its file and line, which is the same in every pass. Kernels from one macro share it.
    Key digest; // of the body
} KernelBody;
typedef LIST(KernelBody) KernelBodies;

typedef struct {
    KernelBodies kernels;
    Key host_digest;   // of all but the kernels' bodies
    Key device_digest; // of that, less the bodies of host functions that device code can't reach
} KernelText;

// A NUL must follow the text. The digests leave out spaces and line markers, unless `has_line_info` or the text can ask
// where it stands.
KernelText read_kernel_text(Arena *arena, Bytes text, bool has_line_info);
