// A lease spares hosts that start together from all building the same thing. It is advice: losing one costs a compile.
//
// The first writer to miss creates the lease, rewrites it each second while it builds, and marks it ended after its
// upload or its failure. The others wait for that. Nothing is ever deleted: the lease's name holds a hash of the list
// that the host saw, so once the list has grown, the next miss contends for a new one.
//
// A waiter believes only a trusted key's lease, and leaves when that stops changing, so clocks need not agree.
#pragma once

#include "cache/remote/remote.h"

typedef struct Lease Lease;

typedef struct {
    Lease *lease; // if this host has it now
    bool list_may_have_grown;
    bool is_vacant; // an earlier one has ended
    bool has_failed;
    Problem problem;
} Contest;

// After a miss in this list: waits for one holder at most, and else takes the lease if this client uploads.
// The deadline is for finding out which.
Contest contend_for_lease(Remote *remote, const Key *request, Bytes list, double deadline, Cancellation cancellation);

// Replaces one that is vacant. Returns at once, perhaps with NULL.
Lease *lease_take_over(Remote *remote, const Key *request, Bytes list);

// Tells the store, and frees it. Takes NULL too.
void lease_end(Lease *lease);
