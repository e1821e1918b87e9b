// What the daemon can be asked (docs/protocol.md).
#pragma once

#include "daemon/build/request.h"

typedef enum { THEN_NOTHING, THEN_STOP, THEN_START_RUNNER } Sequel;

typedef struct {
    Frame frame; // belongs to the task's arena
    Sequel sequel;
} Answer;

// Answers the task's request, with an error if need be. Returns false when the request needs a thread.
bool answer_request(Task *task, Answer *answer);
