// Bounds the compilers that run at once, by the request's job limit and by memory. First come, first served.
#pragma once

#include "daemon/build/request.h"

bool queue_enter(Task *task, int megabytes);
void queue_leave(int megabytes);
int queue_running(void);

// Waits on a condition for a moment, after which the caller should look for a cancellation.
void wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);
