// What a kind of store provides: named bytes, with four verbs. It knows nothing of entries or signatures.
#pragma once

#include "cache/remote/address.h"
#include "cache/remote/seal.h"

typedef enum {
    STORE_GET,
    STORE_HAS,
    STORE_PUT,
    STORE_CREATE, // a brief put that says whether it came first; one that didn't may still replace the object
} StoreVerb;

typedef enum {
    STORE_OK,
    STORE_ABSENT,
    STORE_TAKEN,      // STORE_CREATE came second
    STORE_TOO_LARGE,  // past the exchange's limit
    STORE_REFUSED,    // the store is up, and said no: it is full, or the credentials are wrong
    STORE_UNREACHABLE // it is down, overloaded or too slow
} StoreOutcome;

#define TOO_SLOW "it did not answer in time"

typedef struct {
    char text[MAX_NAME_BYTES];
} ObjectName;

// One request to a store, and its answer.
typedef struct {
    StoreVerb verb;
    ObjectName name;
    Bytes data;      // what is put, or was got; from malloc
    size_t limit;    // on what is got
    bool is_brief;   // what is put is of no use after a few minutes, and a store that can expire it should
    double deadline; // by the monotonic clock
    Problem problem; // of STORE_REFUSED and STORE_UNREACHABLE
    bool may_pass;   // such a failure is worth another try: the store is busy or failing over, or a connection broke
} Exchange;

typedef struct {
    const char *schemes;

    // All that it takes to reach the store, as a new object. NULL when the URL or the variables are wrong.
    json_t *(*configure)(const Address *address, const json_t *variables, Problem *problem);

    // Connects if *connection is NULL. A connection serves one thread at a time.
    StoreOutcome (*exchange)(const json_t *settings, void **connection, Exchange *exchange);
    void (*disconnect)(void *connection);
    bool fails_over; // so a failure that may pass calls for new connections
} StoreKind;

extern const StoreKind REDIS_STORE, HTTP_STORE, S3_STORE;

// A client's variable, or NULL when it is unset or empty.
static inline const char *variable_in(const json_t *variables, const char *name) {
    const char *value = get_string(variables, name);
    return value && *value ? value : NULL;
}
