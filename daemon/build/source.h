// The text of a source file.
#pragma once

#include "daemon/build/request.h"

enum { MAX_SOURCE_BYTES = 16 << 20 };

// Reads a file as compilers do: without its byte order mark, and with plain line ends.
bool read_source(Task *task, const char *path, Bytes *text);
bool clean_source(Task *task, const char *name, Bytes *text);
