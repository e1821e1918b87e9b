// Tells an installed file from its other versions, wherever it is installed.
#pragma once

#include "cache/cache.h"

// Where the digests of large files are noted. Until this is called, each is worked out every time.
void keep_fingerprints_in(Cache *cache);

// Every byte counts. A large file is read once for as long as it stays as it is. Lazy objects hold keys made with
// this, so it must go on giving the same for the same file.
void key_add_fingerprint(KeyBuilder *key, const char *path);

// Reads a megabyte at most. For a library that only stands for its release: none of its code runs in a build, or is
// copied into one.
void key_add_sample(KeyBuilder *key, const char *path);
