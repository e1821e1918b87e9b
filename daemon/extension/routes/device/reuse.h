// After an edit, takes the kernel instances that it didn't reach from the modules of the file's last build. Such a
// module still has the old code of the others, which is never registered.
#pragma once

#include "daemon/extension/routes/device/device_build.h"

// Deals the build's shards anew if that saves work. Its instances must have keys.
void reuse_modules(Task *task, DeviceBuild *build);

// Leaves word of the build's runs for the file's next build.
void remember_modules(Task *task, const DeviceBuild *build);
