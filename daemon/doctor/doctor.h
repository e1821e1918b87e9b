// What is wrong with a machine's set-up, or with a prebuilt library on it (docs/doctor.md).
#pragma once

#include "daemon/build/request.h"

// The "doctor" and "doctor_library" operations.
bool examine_machine(Task *task, Frame *reply);
bool examine_library(Task *task, Frame *reply);

// The main function of the process that asks the NVIDIA driver about itself.
int driver_main(void);
