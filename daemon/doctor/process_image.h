// The libraries that a Python process would hold after importing PyTorch and then one more library, found as the
// dynamic loader would find them.
#pragma once

#include "daemon/doctor/examined.h"

typedef struct Loaded {
    const char *name, *path;
    bool is_found;
    bool is_visible; // to the library's undefined symbols
    SharedObject object;
    LIST(struct Loaded *) dependencies;
} Loaded;

typedef LIST(Loaded *) ProcessImage;

// `library` is found already. The image holds each of the others once, found or not.
ProcessImage load_process_image(const Examined *examined, Loaded *library);
const Loaded *loaded_named(ProcessImage image, const char *name);
