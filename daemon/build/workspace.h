// The files of a build that is under way.
#pragma once

#include "daemon/build/request.h"

// The daemon's private folder, which it empties when it starts and ends. It is in memory while the disk is full.
const char *work_folder(Task *task);

// A new empty folder that goes when the task's arena does.
const char *scratch_folder(Task *task);
const char *scratch_file(Task *task, const char *folder, const char *name, Bytes contents);

// Gives other processes a path to an entry that no eviction can take away.
const char *scratch_link(Task *task, const char *folder, const char *name, const CacheEntry *entry);

// Maps a file that nobody is writing.
bool map_output(Task *task, const char *path, Bytes *out);
