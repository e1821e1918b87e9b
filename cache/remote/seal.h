// All that kjit puts in a store is sealed: compressed, and signed together with the name that it is stored under.
// Format 1, with little-endian integers:
//
//     "KJITSEAL" | signature (64) | signer's public key (32) | u32 format | u32 size | u32 frame size | a zstd frame
//
// The Ed25519 signature is of "KJITSEAL", the BLAKE2b-256 of all that follows the signature, and the name. Nothing but
// the frame's size is believed, and nothing is decompressed, before the signature holds.
//
// The plugin must be open (plugin.h).
#pragma once

#include "cache/remote/signing.h"
#include "util/files.h"
#include "util/json.h"

enum { SEAL_FORMAT = 1, MAX_NAME_BYTES = 128, SEAL_OVERHEAD_BYTES = 1024 };

// The caller frees what these give. Fails only when memory runs out.
bool seal(const Signer *signer, const char *name, Bytes contents, Bytes *sealed);
bool seal_json(const Signer *signer, const char *name, const json_t *value, Bytes *sealed);

// These take what one of the trusted keys sealed under this name, and is within the limit. Else they say why not, in
// words that follow "it".
bool unseal(const TrustedKeys *trusted, const char *name, Bytes sealed, size_t limit, Bytes *contents,
            const char **why);
json_t *unseal_json(const TrustedKeys *trusted, const char *name, Bytes sealed, size_t limit, const char **why);

// Takes the first of several seals that follow each other. The signer is only whom it claims.
bool take_seal(Bytes *rest, Bytes *sealed, PublicKey *signer);

// The most that contents of this size can take up when sealed.
static inline size_t sealed_bound(size_t size) { return size + size / 128 + SEAL_OVERHEAD_BYTES; }
