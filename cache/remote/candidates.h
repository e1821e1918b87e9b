// A request's list in a store: seals that follow each other, newest first, each under the list's name, of
//
//     {"key": KEY, "bytes": the blob's size, "inputs": as in cache/inputs.h}
//
// so that a reader downloads only the blob that fits its files. Each is signed on its own, so a writer can keep those
// of writers that it doesn't know. Two writers at once may lose one of their candidates, which costs a compile.
#pragma once

#include "cache/key.h"
#include "cache/remote/store_kind.h"

enum { MOST_CANDIDATES = 16, MAX_LIST_BYTES = 4 << 20 };

typedef struct {
    Key key;
    size_t bytes;
    PublicKey signer;
    json_t *inputs;
} Candidate;

ObjectName list_name(const Key *request);
ObjectName blob_name(const Key *request, const Candidate *candidate);

typedef struct {
    const TrustedKeys *trusted;
    ObjectName name;
    Bytes rest;
    int taken;
    const char *why_rejected; // of the latest that was passed over, or NULL
} ListReader;

// The next that a trusted key signed. The caller owns its inputs.
bool next_candidate(ListReader *reader, Candidate *candidate);

// A new list, for the caller to free: this candidate, then the others that there is room for.
bool add_candidate(const Signer *signer, const Key *request, const Candidate *added, Bytes old_list, Bytes *list);
