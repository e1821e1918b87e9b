// After an edit of a kernel's body, the host code is as it was. Its object is kept without the device code, so that
// neither cudafe++ nor the host compiler need run again.
#pragma once

#include "daemon/compile/stages/passes.h"

#define FATBIN_SECTION ".nv_fatbin"

// The section is the one that holds the device code, or what stands for it. If there is such an object, this writes its
// module id, for cicc, and marks the host's jobs as done. A cudafe++ that warned stays pending, to say that again with
// today's lines. Else NULL, with no failure.
const CacheEntry *find_host_object(Task *task, FilePasses *passes, const char *section);

// Once cicc has run. The object is good if the stubs are the same; if not, the host's jobs are pending again.
bool take_host_object(Task *task, FilePasses *passes, const CacheEntry *entry, Bytes *out);

// For the next edit, once the host compiler has run. If that warned, nothing is kept, as the lines may move.
void keep_host_object(Task *task, const FilePasses *passes, const char *section, Bytes object);

// What fatbinary has written for the host compiler, as the bytes that it stands for.
bool read_embedded_fatbin(Task *task, const FilePasses *passes, Bytes *out);
