#pragma once

#include "daemon/build/request.h"

// Serves clients on a listening socket until it is told to stop, or has been idle this long.
void serve(const Service *service, int listener, double idle_seconds);
