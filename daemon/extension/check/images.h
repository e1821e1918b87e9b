// The images of device code that a unit has been built with.
#pragma once

#include "daemon/compile/routes/unit.h"

typedef struct {
    const char *target; // such as "sm_90a"
    bool is_ptx, is_compressed;
    Bytes code;
} PackedImage;
typedef LIST(PackedImage) PackedImages;

// Those in the fatbins of its object and of its modules.
bool read_packed_images(Task *task, const Unit *unit, PackedImages *out);
