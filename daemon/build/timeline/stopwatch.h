// Puts a compiler's run on the timeline. A run of nvcc goes there as the stages that nvcc runs, which /proc shows.
#pragma once

#include "daemon/build/timeline/timeline.h"

typedef struct {
    Task *task;
    Span *span; // NULL for a request with no timeline
    pid_t pid;
    bool is_nvcc;
    double last_look;
    double seen_seconds, given_seconds; // of the processor: in all, and to spans that have ended
} Stopwatch;

Stopwatch start_stopwatch(Task *task, Strings arguments, pid_t pid);

// To be called often while the process runs. Ten times a second it looks at what nvcc is running.
void glance(Stopwatch *stopwatch);

// Takes the processor time of the process and all its children.
void stop_stopwatch(Stopwatch *stopwatch, double processor_seconds);
