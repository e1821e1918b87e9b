// What a step's product comes to depend on through other steps, which may run on any of its threads.
#pragma once

#include "daemon/build/step.h"

typedef struct Dependencies {
    struct Dependencies *outer;
    pthread_mutex_t lock; // guards the next two
    json_t *inputs;       // those of each step, by their digest
    bool is_transient;
} Dependencies;

// These enclose a step's making.
void start_dependencies(Task *task, Dependencies *dependencies);
void finish_dependencies(Task *task, Product *product);

// `roots` are those that the entry was found for.
void depend_on_entry(Task *task, const CacheEntry *entry, const json_t *roots);
