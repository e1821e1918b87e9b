// Bounds the compilers that run at once, by cores and by memory, and shares them fairly between clients.
#pragma once

#include <sys/queue.h>

#include "daemon/build/request.h"

// A job's place in the queue, from queue_enter to queue_leave. The members are the queue's own.
typedef struct Ticket {
    TAILQ_ENTRY(Ticket) link;
    Request *request;
    int megabytes;
    bool is_running, is_slow;
    double started;
    pthread_cond_t admitted;
} Ticket;

// Waits for a turn, and adds the wait to the task's. When it fails, there is nothing to leave.
bool queue_enter(Task *task, int megabytes, Ticket *ticket);
void queue_leave(Ticket *ticket);
int queue_running(void);

// Takes memory out of the budget for a process that is no job, or gives it back if negative.
void queue_set_aside(int megabytes);
long long queue_budget_megabytes(void);

// Waits on a condition for a moment, after which the caller should look for a cancellation.
void wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);
