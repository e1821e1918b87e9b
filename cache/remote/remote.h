// A fleet's cache: entries shared through a store that many hosts reach (docs/fleet.md). The store holds, all sealed:
//
//     REQUEST.list                the latest candidates for a request, each with the files that it depends on
//     REQUEST-KEY-SIGNER.blob     an entry
//     REQUEST-LIST.lease          says that a host is building what this state of the list lacks
//
// Whatever the store does or holds, the worst that a caller gets is a miss. Nothing here is for the daemon's loop.
#pragma once

#include "cache/cache.h"
#include "cache/remote/store.h"

enum { MAX_SHARED_BYTES = 256 << 20 };

// One client's settings. They never change, so any thread may use them.
typedef struct {
    atomic_int references;
    Cache *cache;
    Store *store;
    double timeout;
    TrustedKeys trusted; // none when this client doesn't download
    bool uploads;
    Signer signer;
} Remote;

// From a client's variables, among which KJIT_REMOTE is set, and its working folder. NULL when they are wrong.
Remote *remote_open(Cache *cache, const json_t *variables, const char *folder, Problem *problem);
Remote *remote_retain(Remote *remote);
void remote_release(Remote *remote);

// Tells the store that these variables name from others, whatever the credentials. False when they name none.
bool identify_store(const json_t *variables, Key *identity);

// store_exchange, which also counts an error.
StoreOutcome remote_exchange(Remote *remote, Exchange *exchange);
static inline bool is_error(StoreOutcome outcome) { return outcome == STORE_REFUSED || outcome == STORE_UNREACHABLE; }

// The seconds allowed for moving this much while a user waits, and in the background.
double download_seconds(const Remote *remote, size_t size);
double upload_seconds(const Remote *remote, size_t size);

// For a wait that its caller may want to end.
typedef struct {
    bool (*is_over)(void *context);
    void *context;
} Cancellation;
