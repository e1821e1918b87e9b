// What the threads that talk to stores share.
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "util/clock.h"

static inline bool start_detached(void *(*run)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, argument) != 0) return false;
    pthread_detach(thread);
    return true;
}

static inline struct timespec timespec_of(double seconds) {
    return (struct timespec){(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
}

static inline void sleep_for(double seconds) {
    struct timespec time = timespec_of(seconds);
    nanosleep(&time, NULL);
}

// Something that happens once, and that another thread waits for.
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_happened;
} Event;

static inline void event_init(Event *event) {
    *event = (Event){.lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&event->changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

static inline void event_signal(Event *event) {
    pthread_mutex_lock(&event->lock);
    event->has_happened = true;
    pthread_mutex_unlock(&event->lock);
    pthread_cond_broadcast(&event->changed);
}

// False when the monotonic clock reaches the deadline first.
static inline bool event_wait(Event *event, double deadline) {
    struct timespec time = timespec_of(deadline);
    pthread_mutex_lock(&event->lock);
    while (!event->has_happened && pthread_cond_timedwait(&event->changed, &event->lock, &time) == 0) continue;
    bool has_happened = event->has_happened;
    pthread_mutex_unlock(&event->lock);
    return has_happened;
}
