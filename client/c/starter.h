#pragma once

#include "protocol/location.h"

// Runs kjitd, which returns once it listens or has found another daemon in its place.
kjit_status start_daemon(const Location *location);
