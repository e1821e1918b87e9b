#pragma once

#include "daemon/support/arena.h"
#include "protocol/frame.h"

// Runs inside a worker process. nvrtc.c writes the job and reads the reply.
void nvrtc_worker_compile(Arena *arena, const Frame *frame, Frame *reply);
