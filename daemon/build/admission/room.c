#include "daemon/build/admission/room.h"

#include "daemon/build/admission/queue.h"
#include "daemon/build/timeline/timeline.h"
#include "util/clock.h"

static const int SHARE_OF_BUDGET[ROOM_KINDS] = {[ROOM_FOR_TOKENS] = 4, [ROOM_FOR_STAGES] = 8};
enum { SPARE_ROOMS = 2 }; // of a request, so that a file is ready whenever one of its compilers ends

struct Room {
    TAILQ_ENTRY(Room) link;
    const Request *request;
    RoomKind kind;
    int megabytes;
    enum { WANTED, HELD, LEFT } state;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, Room) rooms = TAILQ_HEAD_INITIALIZER(rooms); // in the order of asking

static int held_by_same_request(const Room *room) {
    int count = 0;
    const Room *other;
    TAILQ_FOREACH(other, &rooms, link)
        count += other->state == HELD && other->kind == room->kind && other->request == room->request;
    return count;
}

// The next is that of the request which holds the fewest.
static bool may_have(const Room *room) {
    const Room *other, *next = NULL;
    long long taken = 0;
    int fewest = INT_MAX;
    TAILQ_FOREACH(other, &rooms, link) {
        if (other->kind != room->kind) continue;
        if (other->state == HELD) taken += other->megabytes;
        int held = other->state == WANTED ? held_by_same_request(other) : INT_MAX;
        if (held >= fewest || held >= other->request->job_limit + SPARE_ROOMS) continue;
        next = other;
        fewest = held;
    }
    return next == room &&
           (!taken || taken + room->megabytes <= queue_budget_megabytes() / SHARE_OF_BUDGET[room->kind]);
}

static void leave_with_arena(void *room) { leave_room(room); }

Room *take_room(Task *task, RoomKind kind, int megabytes) {
    if (!may_wait(task)) return NULL;
    double start = monotonic_seconds();
    Room *room = arena_own(task->arena, leave_with_arena, NEW(task->arena, Room));
    *room = (Room){.request = task->request, .kind = kind, .megabytes = megabytes, .state = WANTED};
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&rooms, room, link);
    Span *wait = may_have(room) ? NULL : begin_wait(task, "queue");
    bool is_given;
    while (!(is_given = may_have(room)) && !is_cancelled(task)) wait_briefly(&changed, &lock);
    if (is_given) {
        room->state = HELD;
        queue_set_aside(megabytes);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    end_span(task, wait, 0);
    task->waited_seconds += monotonic_seconds() - start;
    if (!is_given) leave_room(room);
    return is_given ? room : NULL;
}

void resize_room(Room *room, int megabytes) {
    if (!room) return;
    pthread_mutex_lock(&lock);
    if (room->state == HELD) queue_set_aside(megabytes - room->megabytes);
    room->megabytes = megabytes;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void leave_room(Room *room) {
    if (!room) return;
    pthread_mutex_lock(&lock);
    if (room->state == HELD) queue_set_aside(-room->megabytes);
    if (room->state != LEFT) TAILQ_REMOVE(&rooms, room, link);
    room->state = LEFT;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}
