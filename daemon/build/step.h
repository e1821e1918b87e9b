// A step makes one cached product. Requests for the same step at the same time share one making of it.
//
// A product depends on every step that is run or found while it is being made: it gets their inputs, and is transient
// if one of them is. No caller need pass those on.
#pragma once

#include "daemon/build/workspace.h"

typedef struct {
    json_t *meta;   // the maker adds its own members
    json_t *inputs; // and the files that it read (cache/inputs.h)
    Bytes payload;
    Bytes source;        // kept for `kjit cache show` and `why`, with "flags" and "log" in the metadata
    bool is_transient;   // its inputs aren't fully known, so it serves this request alone
    bool is_provisional; // it is not stored either, but what is made from it may be
} Product;

typedef struct {
    Key key;
    json_t *roots; // or NULL
    const char *kind, *name, *target;
    bool (*make)(Task *task, void *context, Product *product);
    void *context;
    bool made; // set when this request did the making
} Step;

// The entry belongs to the task's arena. step_find gives NULL, and no failure, when there is none.
CacheEntry *step_run(Task *task, Step *step);
CacheEntry *step_find(Task *task, const Step *step);
CacheEntry *find_here_or_in_store(Task *task, const Step *step); // as step_find, and then in the fleet's

CacheEntry *own_entry(Task *task, CacheEntry *entry);
bool entry_payload(Task *task, const CacheEntry *entry, Bytes *out); // a copy, which ends in a NUL
bool map_entry(Task *task, const CacheEntry *entry, Bytes *out);
static inline bool is_transient(const CacheEntry *entry) { return get_flag(entry->meta, "transient"); }

// For files that a step's helper has read itself: the product that is being made, if any, gets the reading's inputs.
void depend_on(Task *task, const Product *reading);

// Adds an entry's inputs to a product's, as they lie below the roots that the entry was found for.
void inherit_inputs(Arena *arena, Product *product, const json_t *inputs, Strings roots);

// Counts a whole request as a hit or a miss.
void count_outcome(Task *task, const Step *step, const CacheEntry *entry);
