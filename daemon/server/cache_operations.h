// The operations that look into the cache and look after it (docs/protocol.md). All need a thread.
#pragma once

#include "daemon/build/request.h"

// A member of the request's header that must be a string, and not empty.
bool read_needed_text(Task *task, const char *name, const char **out);

bool list_cache(Task *task, Frame *reply);
bool show_entry(Task *task, Frame *reply);
bool report_cache(Task *task, Frame *reply);
bool explain_misses(Task *task, Frame *reply);
bool remove_entry(Task *task, Frame *reply);
bool collect_garbage(Task *task, Frame *reply);
bool clear_cache(Task *task, Frame *reply);
bool verify_cache(Task *task, Frame *reply);
bool export_cache(Task *task, Frame *reply);
bool import_cache(Task *task, Frame *reply);
