// How an attempt at building one source ends.
#pragma once

#include "daemon/build/request.h"
#include "daemon/syntax/reason.h"

typedef enum {
    BUILT,
    DECLINED,       // a slower plan may build it
    MISTAKE,        // PyTorch's own build would fail too, it seems
    SYSTEM_FAILURE, // or a cancellation
} VerdictKind;

// What a declined plan lacked, and so what the next one changes.
typedef enum {
    LACKS_TYPES,         // a declaration that the compiler's messages name
    LACKS_REAL_BINDINGS, // the thin layer
    LACKS_REAL_HEADERS,  // the excerpt
    LACKS_NVCC_ON_HOST,  // the host compiler, or the split
    LACKS_NVCC,          // the split
    LACKS_ALL,           // kjit's own preprocessing, or its reading of the flags
} Lack;

typedef struct {
    VerdictKind kind;
    Lack lack;       // of a decline
    Reason reason;   // likewise
    Failure failure; // of a mistake or a failure of the system; of a decline too, if a compiler led to it
    bool is_certain; // of a mistake: else only `exact` can tell
} Verdict;

static inline Verdict built(void) { return (Verdict){BUILT}; }
static inline Verdict declined(Lack lack, Reason reason) { return (Verdict){DECLINED, lack, reason}; }

// For a call that has just failed, where the fault can't be a fast route's.
static inline Verdict failed(const Task *task) {
    return (Verdict){task->failure.status == KJIT_ERROR_COMPILE ? MISTAKE : SYSTEM_FAILURE, .failure = task->failure};
}
