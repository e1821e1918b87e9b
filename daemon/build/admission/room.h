// Bounds the memory that the daemon itself spends on large texts, which it reads before it asks the queue for a
// compiler: a file that includes CUTLASS takes most of a gigabyte, and a build may start hundreds at once.
//
// A task takes at most one room of each kind, and that for tokens first. So no two tasks wait for each other.
#pragma once

#include "daemon/build/request.h"

typedef enum { ROOM_FOR_TOKENS, ROOM_FOR_STAGES, ROOM_KINDS } RoomKind;
typedef struct Room Room;

// Waits for it, and holds it until the task's arena is freed. NULL if the request has to stop.
Room *take_room(Task *task, RoomKind kind, int megabytes);

// These take NULL too.
void resize_room(Room *room, int megabytes);
void leave_room(Room *room);
