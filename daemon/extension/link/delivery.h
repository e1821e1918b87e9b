// Puts a finished library where its client will load it.
#pragma once

#include "daemon/extension/loader/extension.h"

// At the request's "output", else in the build folder under a name that no other version has: the dynamic linker would
// otherwise hand back the one that it has loaded. Returns the path.
const char *deliver(Task *task, const Extension *extension, Bytes library, const Key *digest);

// Writes a library that was delivered before, and leaves the latest version the latest.
bool deliver_again(Task *task, const char *path, Bytes library);
