#include "daemon/runner/handles.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "protocol/error.h"

enum { SLOT_BITS = 22, SERIAL_BITS = 31 }; // a double holds the whole number exactly

typedef struct {
    uint64_t handle;
    HandleKind kind;
    void *object;
    size_t next_free;
} Slot;

static Slot *slots; // the first is never used, so that 0 can mean null
static size_t slot_count = 1, capacity, first_free;
static uint32_t serial;

static size_t take_slot(void) {
    size_t index = first_free;
    if (index) {
        first_free = slots[index].next_free;
        return index;
    }
    if (slot_count >= capacity) {
        if (!slots && getrandom(&serial, sizeof serial, 0) < 0) return 0;
        size_t larger = capacity ? 2 * capacity : 64;
        Slot *moved = larger <= (size_t)1 << SLOT_BITS ? realloc(slots, larger * sizeof *slots) : NULL;
        if (!moved) return 0;
        slots = moved;
        capacity = larger;
    }
    return slot_count++;
}

uint64_t handle_add(HandleKind kind, void *object) {
    size_t index = take_slot();
    if (!index) {
        fail(KJIT_ERROR_SYSTEM, "the runner has no room for another handle");
        return 0;
    }
    slots[index] = (Slot){(uint64_t)(serial++ & ((1U << SERIAL_BITS) - 1)) << SLOT_BITS | index, kind, object, 0};
    return slots[index].handle;
}

static Slot *live_slot(uint64_t handle) {
    size_t index = handle & (((size_t)1 << SLOT_BITS) - 1);
    return index && index < slot_count && slots[index].handle == handle ? &slots[index] : NULL;
}

kjit_status handle_find(uint64_t handle, HandleKind kind, void *object_pointer) {
    static const char *const kinds[] = {"", "module", "kernel", "buffer", "event"};
    const Slot *slot = live_slot(handle);
    if (!slot || slot->kind != kind)
        return fail(KJIT_ERROR_REQUEST, "this runner has no %s with handle %" PRIu64, kinds[kind], handle);
    memcpy(object_pointer, &slot->object, sizeof slot->object);
    return KJIT_OK;
}

HandleKind handle_remove(uint64_t handle, void **object) {
    Slot *slot = live_slot(handle);
    if (!slot) return HANDLE_FREE;
    HandleKind kind = slot->kind;
    *object = slot->object;
    *slot = (Slot){.next_free = first_free};
    first_free = (size_t)(slot - slots);
    return kind;
}

void *handle_next(size_t *place, HandleKind kind) {
    while (++*place < slot_count)
        if (slots[*place].kind == kind) return slots[*place].object;
    return NULL;
}
