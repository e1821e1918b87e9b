// The step that makes a precompiled header, at once or in the background. precompiled.c decides which.
#pragma once

#include "daemon/compile/headers/precompiled.h"

// All that it takes to make a header, which may happen after its request has ended.
typedef struct {
    Key key;
    Route route;
    const char *name; // of its entry
    const char *text;
    Strings command;
    bool instantiates;
    const HostCompiler *compiler; // only its command and identity, if it is to load the plugin; else NULL
} Making;

// With instantiations, unless the compiler is known to fail at them.
bool plan_making(Task *task, const Precompiled *header, Making *out);

CacheEntry *find_made(Task *task, const Making *making);
CacheEntry *make_now(Task *task, const Precompiled *header, Making *making);
void make_later(Task *task, const Making *making);

// How many builds have wanted the header since it was last made, with this one. It stops counting at `most`.
size_t count_wish(Task *task, const Key *key, size_t most);

// For a command that reads the text in place of the header.
bool add_plugin(Task *task, const Making *making, const char *folder, Strings *command);

// The header's layer as the compiler gets it, or "".
const char *layer_text(Arena *arena, const Precompiled *header, bool instantiates);

// g++ accepts a header that was made with others of these, but then inlines or exports other functions.
Strings shaping_flags(Arena *arena, const HostFlags *flags);
