// Where this process's cache folder and its daemon's socket are.
#pragma once

#include <limits.h>
#include <sys/un.h>

#include "include/kjit.h"

typedef struct {
    char cache[PATH_MAX];
    bool is_makeshift; // there is no home, so the cache lies beside the socket
    struct sockaddr_un socket;
} Location;

// There is one socket for each user, host, cache folder and build of kjit. Makes the socket's folder.
kjit_status locate(Location *location);

// A hash of the variables that name the cache folder, or 0 when the working folder matters too.
uint64_t location_settings(void);

// Whether this is a folder that only this user can enter. Makes it if it is missing.
bool is_private_folder(const char *path);

// Whether the process at the other end of a Unix socket belongs to this user.
bool peer_is_this_user(int fd);
