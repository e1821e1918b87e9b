#include "daemon/runner/watchdog.h"

#include <stdio.h>
#include <unistd.h>

#include "daemon/build/workers.h"
#include "protocol/error.h"

enum { TICKS_PER_SECOND = 4 };

static int limit_seconds;
static atomic_ulong crossings; // odd during an operation; 0 once the watchdog has taken over

void watchdog_enter(void) { crossings++; }

void watchdog_leave(void) {
    if (atomic_fetch_add(&crossings, 1) != 0) return;
    while (true) pause();
}

// Counting ticks leaves out the time for which a debugger had the process stopped.
static void *watch(void *unused) {
    unsigned long seen = 0;
    for (long ticks = 0;; usleep(1000000 / TICKS_PER_SECOND)) {
        unsigned long now = crossings;
        ticks = now == seen && now % 2 ? ticks + 1 : 0;
        seen = now;
        if (ticks >= (long)limit_seconds * TICKS_PER_SECOND && atomic_compare_exchange_strong(&crossings, &now, 0))
            break;
    }
    char message[128];
    snprintf(message, sizeof message, "a kernel was still running after %d s; KJIT_KERNEL_TIMEOUT allows longer",
             limit_seconds);
    json_t *reply = allocated(error_reply(KJIT_ERROR_LAUNCH, message, NULL));
    json_object_set_new(reply, "fatal", json_true());
    frame_send(CHANNEL_FD, reply, (Bytes){0}, NULL);
    _exit(0);
}

void watchdog_start(int seconds) {
    limit_seconds = seconds;
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch, NULL) == 0) pthread_detach(thread);
}
