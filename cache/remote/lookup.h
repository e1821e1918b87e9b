// Looking for an entry in a store, after the local cache has missed.
#pragma once

#include "cache/remote/lease.h"

typedef struct {
    Key request;
    const json_t *roots;
    bool will_build; // on a miss: so wait for a host that is building it, or take the lease
    Cancellation cancellation;

    // Set on a miss.
    Lease *lease; // or NULL; the caller passes it to upload_later
    Problem why;  // words that follow "the store"
    bool is_fault;
} Lookup;

// An entry that a trusted key signed and that fits this host's files, which is now in the local cache too. Or NULL.
CacheEntry *remote_find(Remote *remote, Lookup *lookup);
