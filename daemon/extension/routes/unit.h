// One source file of an extension, on its way to an object and its device code.
#pragma once

#include "daemon/extension/routes/halves.h"
#include "daemon/extension/split/instances.h"

typedef enum { HELPER_MODULES, HELPER_OPERATORS, HELPER_VARIABLES, HELPER_COUNT } Helper;

// One module of device code.
typedef struct {
    Bytes code;
    Strings host_names, device_names;
} Image;

typedef struct {
    const Extension *extension;
    const Source *source;
    Strings roots;
    size_t namesakes; // earlier sources with the same file name
    Product reading;  // only its inputs and transience
    Halves halves;

    Route route;
    Reason reason; // why it took no faster route
    Key id;
    CacheEntry *object;
    bool needs_helper[HELPER_COUNT];
    LIST(Image) images;
    Text log;
} Unit;

// Builds by the first route that can take it.
bool build_unit(Task *task, void *unit);

// How an attempt ended. A fast route's compile error is a decline, with the task's failure still set, unless it is
// certain that PyTorch's build would fail too.
typedef enum { BUILT, DECLINED, DECLINED_TO_SPLIT, FAILED } Outcome;
