#include "daemon/server/worker_main.h"

#include <malloc.h>
#include <unistd.h>

#include "daemon/build/workers.h"
#include "daemon/device/hiprtc_worker.h"
#include "daemon/device/nvrtc_worker.h"

static const struct {
    const char *name;
    void (*run)(Arena *arena, const Frame *job, Frame *reply); // the reply belongs to the arena
} COMPILERS[] = {{"nvrtc", nvrtc_worker_compile}, {"hiprtc", hiprtc_worker_compile}};

int worker_main(void) {
    // A compile allocates and frees tens of megabytes. Keeping them spares the next one its page faults.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    exit_on_hangup(CHANNEL_FD);
    static FrameReader reader = {.fd = CHANNEL_FD};
    for (Frame job; frame_receive(&reader, &job, NULL) == IO_OK; frame_free(&job)) {
        Arena arena = {0};
        Frame reply = {0};
        for (size_t i = 0; i < COUNT(COMPILERS); i++)
            if (equal(COMPILERS[i].name, get_string_or(job.header, "compiler", "")))
                COMPILERS[i].run(&arena, &job, &reply);
        if (frame_send(CHANNEL_FD, reply.header, reply.payload, NULL) != IO_OK) break;
        arena_free(&arena);
    }
    _exit(0);
}
