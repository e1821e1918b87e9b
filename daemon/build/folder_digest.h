// Digests of whole folders of installed headers. PyTorch's has ten thousand files, which no request can afford to read.
#pragma once

#include "daemon/build/request.h"

// Whether a file or folder counts, by its name in the top folder. A folder's name ends in a slash.
typedef bool NameFilter(const char *name);

// Adds the names and contents of the files below the folder, but not its own path. With no filter, all of them count.
// Fails only on the loop, when the files must be looked at.
bool key_add_folder(Task *task, KeyBuilder *key, const char *folder, NameFilter *counts);

// Whether a file in any such folder has been written since the request first took a digest.
bool folders_have_changed(const Request *request);
