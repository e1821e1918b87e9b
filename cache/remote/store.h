// A store of any kind, made safe to depend on. All may be called from any thread but the daemon's loop.
//
// 1. An exchange returns by its deadline, whatever a resolver or a library does: it runs on a thread that can be left
//    behind. A failure that may pass is tried again, and earns a little more time for that.
// 2. A store that was unreachable, and not just in passing, is down. Exchanges with it then fail at once, while a
//    thread tries it now and then, so no request pays for finding out that it is still down. A late STORE_CREATE
//    doesn't count: it may have been waiting for a rival's.
// 3. Clients with the same URL and credentials share one Store, and so its connections and its state.
#pragma once

#include "cache/remote/store_kind.h"

typedef struct Store Store;

// `timeout` is the seconds within which the store should answer. Makes no connection.
Store *store_open(const char *url, const json_t *variables, double timeout, Problem *problem);
void store_release(Store *store);
const char *store_url(const Store *store); // without credentials

// Takes exchange->data. After a STORE_GET that is STORE_OK, the caller frees the new one.
StoreOutcome store_exchange(Store *store, Exchange *exchange);

// For a user who asks: the next exchange is tried, even if the store was down.
void store_try_again(Store *store);

// After a lease has cost time for nothing, the store is used without leases for a while.
bool store_takes_leases(const Store *store);
void store_pause_leases(Store *store);
