// The client's end of a runner's connection.
#pragma once

#include "include/kjit.h"
#include "protocol/frame.h"

// Both take the header. A posted frame gets no reply. `reply` may be NULL.
kjit_status runner_call(kjit_runner *runner, json_t *header, Bytes payload, Frame *reply);
kjit_status runner_post(kjit_runner *runner, json_t *header, Bytes payload);

// Each module and buffer holds its runner, and lets go of it together with its handle.
kjit_runner *runner_hold(kjit_runner *runner);
void runner_let_go(kjit_runner *runner, uint64_t handle);
