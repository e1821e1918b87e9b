// Warm processes that run the vendors' compiler libraries, which may crash, hang or keep state.
#pragma once

#include "daemon/build/request.h"

typedef struct {
    const char *flavour;  // a worker serves one flavour all its life
    const char *affinity; // a worker whose last such job had this affinity is preferred; or NULL
    json_t *header;
    Bytes payload;
} WorkerJob;

// The reply belongs to the task's arena. A worker that dies is replaced, and the job is tried again.
bool workers_run(Task *task, const WorkerJob *job, Frame *reply);

// Ends the workers that have been idle this long, apart from the `spared` most recently used.
void workers_retire(double idle_seconds, int spared);
json_t *workers_idle_pids(void);

// Ends this process as soon as the other end of the socket closes, whatever its main thread is doing.
void exit_on_hangup(int socket);

enum { CHANNEL_FD = 3 }; // a worker's or runner's socket
