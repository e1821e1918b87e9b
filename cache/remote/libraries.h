// The libraries that stores need. Each is opened when a store first needs it, so kjit runs without them otherwise.
#pragma once

#include "cache/remote/libraries_api.h"
#include "cache/remote/problem.h"

typedef enum { LIBRARY_SODIUM, LIBRARY_ZSTD, LIBRARY_CURL, LIBRARY_HIREDIS } Library;

// After this, the library's members of `store_api` may be called, from any thread.
bool open_library(Library library, Problem *problem);

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define LIBRARY_MEMBER(result, name, parameters) result(*name) parameters;
typedef struct {
    SODIUM_FUNCTIONS(LIBRARY_MEMBER)
    ZSTD_FUNCTIONS(LIBRARY_MEMBER)
    CURL_FUNCTIONS(LIBRARY_MEMBER)
    HIREDIS_FUNCTIONS(LIBRARY_MEMBER)
    bool has_hiredis_1;
} LibraryFunctions;

extern LibraryFunctions store_api;
