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

ObjectName lease_name(const Key *request, Bytes list);

// Sets *lease if the outcome is STORE_OK, and memory and threads allow.
StoreOutcome lease_create(Remote *remote, const ObjectName *name, double deadline, Lease **lease, Problem *problem);

// Replaces one that nobody holds any more. Returns at once, perhaps with NULL.
Lease *lease_take_over(Remote *remote, const ObjectName *name);

// Tells the store, and frees it. Takes NULL too.
void lease_end(Lease *lease);

typedef enum {
    LEASE_NONE,   // there is none to believe
    LEASE_PAST,   // it had ended before, or its holder has died
    LEASE_WAITED, // it was held, and the wait is over
    LEASE_ERROR
} LeaseWait;

// The deadline is for the first look.
LeaseWait lease_wait(Remote *remote, const ObjectName *name, double deadline, Cancellation cancellation,
                     Problem *problem);
