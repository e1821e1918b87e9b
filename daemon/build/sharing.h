// Which steps go through a fleet's store (cache/remote), and how a request's task uses it.
#pragma once

#include "cache/remote/lookup.h"
#include "daemon/build/step.h"

// Only whole results are shared: a host that has one needs none of its parts. It does need the slow facts about its
// toolchain, to work out a result's key. An extension's device modules, "kernels", are results too: a lazy library asks
// for them one by one.
#define SHARED_KINDS "kernel kernels compilation extension tuning toolchain"

// The client's store, which belongs to the task's arena. NULL when it has none, or with a problem when it can't be
// used.
Remote *open_remote(Task *task, Problem *problem);
Cancellation cancellation_of(Task *task);

// One step's dealings with the store. With no store, or for a kind that isn't shared, the functions do nothing.
typedef struct {
    Remote *remote;
    Lookup lookup;
} Sharing;

Sharing start_sharing(Task *task, const Step *step);

// The entry belongs to the task's arena. If the caller `will_build` on a miss, it must then call finish_sharing.
CacheEntry *find_shared(Task *task, Sharing *sharing, bool will_build);

// Adds to a product's metadata why the store didn't have it.
void explain_shared_miss(const Sharing *sharing, json_t *meta);

// Uploads the product in the background, unless it is NULL, and lets the hosts that wait for it go on.
void finish_sharing(Sharing *sharing, const Product *product);

bool identify_clients_store(const Task *task, Key *identity);

// Notes that the entry, which may be NULL, was built or used with the client's store set. Returns it.
CacheEntry *note_for_push(Task *task, CacheEntry *entry);
