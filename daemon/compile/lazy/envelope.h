// A recipe is what a lazy object or library holds in place of a file's device code: all that compiling it takes, so
// that neither a later edit nor an emptied cache matters. It holds no environment. This is the wrapping of every
// recipe:
//
//     KjitRecipeHead, the path of `kjit` and a NUL     as kernels/include/lazy/interface.h says
//     32 hexadecimal digits                            the key_of all that follows
//     a JSON object and a NUL                          its "format" says which kind of recipe it is
//     the texts                                        as packing.h says
#pragma once

#include "daemon/build/request.h"

typedef struct {
    json_t *description;
    Bytes packed_texts;
} Envelope;

// Empty if JSON can't hold the description, which may be NULL.
Bytes seal_envelope(Task *task, const json_t *description, Bytes texts, bool raises);

// It points into the recipe.
bool open_envelope(Task *task, Bytes recipe, Envelope *out);

// In a library, a program, an object or an archive.
typedef LIST(Envelope) Envelopes;
Envelopes envelopes_in(Task *task, Bytes file);

// For the key of whatever holds a recipe.
void key_add_laziness(Task *task, KeyBuilder *key, bool is_lazy);
