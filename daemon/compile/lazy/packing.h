// A recipe's texts are one zstd frame. A kjit that was built without zstd stores them as they are, at ten times the
// size.
#pragma once

#include "daemon/build/request.h"

// The result has no data if zstd fails.
Bytes pack_texts(Arena *arena, Bytes texts);

// A NUL follows them.
bool unpack_texts(Task *task, Bytes packed, Bytes *out);
