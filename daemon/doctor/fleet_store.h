// Whether the client's store (docs/fleet.md) can be used as it is set up.
#pragma once

#include "daemon/doctor/examined.h"

// A line about the store, or NULL when none is set. Adds problems with the cause "store".
const char *examine_store(Examined *examined);
