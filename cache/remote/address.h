// A store's URL: SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/PATH].
#pragma once

#include "cache/remote/problem.h"

enum { MAX_URL_BYTES = 1024 };

typedef struct {
    char scheme[8];
    char user[MAX_URL_BYTES], password[MAX_URL_BYTES]; // decoded
    bool has_password;                                 // even an empty one
    char authority[MAX_URL_BYTES];                     // HOST[:PORT]
    char path[MAX_URL_BYTES];                          // empty, or with a slash at its start and none at its end
    char shown[MAX_URL_BYTES];                         // the URL without its user and password
} Address;

// `variable` is what the problem calls the URL.
bool parse_address(const char *variable, const char *url, Address *address, Problem *problem);
