// The device code of a whole extension, as its host code will find it (kernels/include/extension/kjit/images.h).
#pragma once

#include "daemon/compile/routes/unit.h"

typedef struct {
    Text table, images;
    const char *room; // assembly that reserves space for both, or NULL when no unit needs any
} ImageTable;

// Unless it must fit exactly, the room is rounded up so that most edits need no more.
ImageTable build_image_table(Arena *arena, const Unit *units, size_t count, bool fits_exactly);
bool write_image_table(const ImageTable *table, Bytes library);
