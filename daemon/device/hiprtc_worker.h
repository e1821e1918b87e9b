#pragma once

#include "daemon/support/arena.h"
#include "protocol/frame.h"

// Runs inside a worker process. hip.c writes the job and reads the reply.
void hiprtc_worker_compile(Arena *arena, const Frame *frame, Frame *reply);
