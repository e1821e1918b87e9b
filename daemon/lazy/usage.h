// The file that KJIT_RECORD names, and `kjit complete --only` reads. Each line is one first use:
//
//     {"file":"attention.cu","symbol":"_Z1kIfEvPT_","gpus":["sm_90"]}
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *file, *symbol;
    Strings gpus;
} Use;
typedef LIST(Use) Uses;

static inline bool is_recording(const Task *task) { return client_variable(task, "KJIT_RECORD"); }

// A launch doesn't fail for want of its line, so a failure only gets a notice.
void record_use(Task *task, const Use *use);

bool read_uses(Task *task, const char *path, Uses *out);
