#include "daemon/support/arena.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef CHECKS_EDGES
#define CHECKS_EDGES 0
#endif

enum { BLOCK_BYTES = 32 << 10 };

struct ArenaBlock {
    struct ArenaBlock *next;
    size_t used, size;
    void *apart; // freed with the block
    alignas(max_align_t) char data[];
};

struct ArenaCleanup {
    struct ArenaCleanup *next;
    void (*release)(void *);
    void *thing;
};

void *allocated(void *pointer) {
    if (pointer) return pointer;
    fputs("kjitd: out of memory\n", stderr);
    _exit(1);
}

// AddressSanitizer sees the edges of an allocation only if malloc made it.
static void *alloc_apart(Arena *arena, size_t size) {
    struct ArenaBlock *block = allocated(malloc(sizeof *block));
    *block = (struct ArenaBlock){.next = arena->blocks, .apart = allocated(calloc(1, size))};
    arena->blocks = block;
    return block->apart;
}

void *arena_alloc(Arena *arena, size_t size) {
    if (CHECKS_EDGES) return alloc_apart(arena, size);
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct ArenaBlock *block = arena->blocks;
    if (!block || block->size - block->used < size) {
        bool on_its_own = size > BLOCK_BYTES / 4;
        block = allocated(calloc(1, sizeof *block + (on_its_own ? size : BLOCK_BYTES)));
        block->size = on_its_own ? size : BLOCK_BYTES;
        struct ArenaBlock **place = on_its_own && arena->blocks ? &arena->blocks->next : &arena->blocks;
        block->next = *place;
        *place = block;
    }
    block->used += size;
    return block->data + block->used - size;
}

void arena_free(Arena *arena) {
    for (struct ArenaCleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next)
        cleanup->release(cleanup->thing);
    for (struct ArenaBlock *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block->apart);
        free(block);
    }
    *arena = (Arena){0};
}

void *arena_own(Arena *arena, void (*release)(void *), void *thing) {
    if (!thing) return NULL;
    struct ArenaCleanup *cleanup = NEW(arena, struct ArenaCleanup);
    *cleanup = (struct ArenaCleanup){arena->cleanups, release, thing};
    arena->cleanups = cleanup;
    return thing;
}

static void release_arena(void *arena) { arena_free(arena); }
static void release_json(void *value) { json_decref(value); }

Arena *arena_child(Arena *parent) { return arena_own(parent, release_arena, NEW(parent, Arena)); }
json_t *arena_json(Arena *arena, json_t *value) { return arena_own(arena, release_json, value); }

char *arena_copy(Arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *text = arena_alloc(arena, size);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

bool arena_read_file(Arena *arena, const char *path, size_t limit, Bytes *out) {
    return read_file(path, limit, out) && arena_own(arena, free, out->data);
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count + 1 < *capacity) return items;
    *capacity = count < 4 ? 8 : 2 * count + 2;
    void *larger = arena_alloc(arena, *capacity * item_size);
    return count ? memcpy(larger, items, count * item_size) : larger;
}
