// A runner's objects, by the numbers that its client knows them by. A number is a slot and a serial that starts at
// random, so one that was freed or came from another runner is refused.
#pragma once

#include "client/c/in_process.h"

typedef enum { HANDLE_FREE, HANDLE_MODULE, HANDLE_KERNEL, HANDLE_BUFFER, HANDLE_EVENT } HandleKind;

uint64_t handle_add(HandleKind kind, void *object); // 0, with a failure, when there is no room
kjit_status handle_find(uint64_t handle, HandleKind kind, void *object_pointer);

// Frees the slot. Returns HANDLE_FREE when the handle is not live.
HandleKind handle_remove(uint64_t handle, void **object);

// Goes through the objects of one kind, from a `place` of 0. NULL after the last.
void *handle_next(size_t *place, HandleKind kind);
