#pragma once

#include "daemon/build/request.h"

// The target named, else KJIT_TARGET, else the client's first GPU, else "cpu" with a notice.
const char *choose_target(Task *task, const char *named);

// The client's first GPU, or "cpu".
const char *detected_target(Task *task);

// The "device" operation: the target that would be chosen, and the model of the device that runs it.
bool report_device(Task *task, Frame *reply);

// The main function of the process that asks the drivers.
int detect_main(void);
