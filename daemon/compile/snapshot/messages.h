// What passes between the daemon and preload/, the library that it loads into cudafe++ and cicc.
//
// The first order on the channel starts the snapshot, and is reported on once the prefix has been read. Each later one
// is served by a fork, which reads the rest of the input in that order's folder, and reports as it exits.
#pragma once

#include <limits.h>
#include <stddef.h>

enum { SNAPSHOT_CHANNEL = 3, SNAPSHOT_FOLDER_FD = 100 };

// In each process, these lead to the folder of its own order.
#define SNAPSHOT_FOLDER "/proc/self/fd/100"
#define ALIAS_MARK "kjit_alias_"
#define SNAPSHOT_INPUT SNAPSHOT_FOLDER "/" ALIAS_MARK "input.ii"

// The descriptors that come with an order.
enum { ORDER_FOLDER, ORDER_OUT, ORDER_ERRORS, ORDER_REPORT, ORDER_DESCRIPTORS };

#define SOURCE_NAME_OPTION "--orig_src_file_name"
#define SOURCE_PATH_OPTION "--orig_src_path_name"

typedef struct {
    size_t prefix_bytes;
    char source_name[PATH_MAX], source_path[PATH_MAX]; // take the place of those options' values
} Order;

typedef struct {
    int status;
    int megabytes;
    double processor_seconds;
} Report;
