#include "daemon/build/timeline/status.h"

#include <stdlib.h>

#include "util/clock.h"

enum { SILENT_SECONDS = 2, MOST_SHOWN_RUNNING = 4 };
static const double FIRST_USE_SILENT_SECONDS = 0.9; // nobody expects a launch to wait
enum { PAUSE_SECONDS = 10 }; // with no command under way, after which a group's clock and count start again

typedef struct Group {
    struct Group *next;
    Timeline *members; // those under way
    double started, last_left;
    int files_done; // by members that have left
    char id[];
} Group;

// It guards the groups and the timelines' places in them, and is taken before any timeline's lock.
static pthread_mutex_t groups_lock = PTHREAD_MUTEX_INITIALIZER;
static Group *groups;

typedef struct {
    Arena arena;
    Strings running;
    const char *waiting;
    int done, total;
} Tally;

const char *kjit_run_id(const Task *task) { return client_variable(task, "KJIT_RUN_RECORD"); }

static void drop_paused_groups(void) {
    for (Group **place = &groups, *group; (group = *place);) {
        if (group->members || monotonic_seconds() < group->last_left + PAUSE_SECONDS) {
            place = &group->next;
            continue;
        }
        *place = group->next;
        free(group);
    }
}

void join_group(Task *task) {
    const char *id = kjit_run_id(task);
    if (!id) return;
    Timeline *timeline = task->request->timeline;
    pthread_mutex_lock(&groups_lock);
    drop_paused_groups();
    Group *group = groups;
    while (group && !equal(group->id, id)) group = group->next;
    if (!group) {
        group = allocated(malloc(sizeof *group + strlen(id) + 1));
        *group = (Group){.next = groups, .started = task->request->arrived};
        memcpy(group->id, id, strlen(id) + 1);
        groups = group;
    }
    timeline->group = group;
    timeline->next_member = group->members;
    group->members = timeline;
    pthread_mutex_unlock(&groups_lock);
}

void leave_group(Task *task) {
    Timeline *timeline = task->request->timeline;
    pthread_mutex_lock(&groups_lock);
    Group *group = timeline->group;
    if (group) {
        Timeline **place = &group->members;
        while (*place != timeline) place = &(*place)->next_member;
        *place = timeline->next_member;
        EACH(file, timeline->files) group->files_done += file->is_done; // no other thread writes them any more
        group->last_left = monotonic_seconds();
        timeline->group = NULL;
    }
    pthread_mutex_unlock(&groups_lock);
}

// "cicc on k.cu"
static const char *describe_running(Arena *arena, const Timeline *timeline, const Span *span) {
    const Account *account = &span->account;
    if (account->is_setup) return describe_setup(account->kind) ? describe_setup(account->kind) : "set-up";
    if (!account->file) return arena_format(arena, "%s", span->stage);
    return arena_format(arena, "%s on %s", span->stage, base_name(timeline->files.items[account->file - 1].path));
}

static void add_to_tally(Tally *tally, Timeline *timeline) {
    pthread_mutex_lock(&timeline->lock);
    EACH(place, timeline->spans) {
        const Span *span = *place;
        if (span->end > 0) continue;
        if (span->is_wait) {
            tally->waiting = equal(span->stage, "queue") ? "waiting for a core" : "waiting for another build";
            continue;
        }
        const char *what = describe_running(&tally->arena, timeline, span);
        if (tally->running.count < MOST_SHOWN_RUNNING && !strings_contain(tally->running, what))
            ADD(&tally->arena, &tally->running, what);
    }
    tally->done += timeline->parts_done;
    EACH(file, timeline->files) tally->done += file->is_done;
    tally->total += (int)(timeline->files.count ? timeline->files.count : timeline->expected_parts);
    pthread_mutex_unlock(&timeline->lock);
}

json_t *timeline_status(Request *request) {
    Timeline *timeline = request->timeline;
    if (!timeline) return NULL;
    Tally tally = {.waiting = ""};
    pthread_mutex_lock(&groups_lock);
    const Group *group = timeline->group;
    double seconds = monotonic_seconds() - (group ? group->started : request->arrived);
    BuildKind kind = group ? BUILD_RUN : timeline->kind;
    if (group) {
        tally.done = group->files_done;
        for (Timeline *member = group->members; member; member = member->next_member) add_to_tally(&tally, member);
    } else {
        add_to_tally(&tally, timeline);
    }
    pthread_mutex_unlock(&groups_lock);
    const char *doing = tally.running.count ? strings_join(&tally.arena, tally.running, ", ") : tally.waiting;
    json_t *status =
        seconds < (kind == BUILD_FIRST_USE ? FIRST_USE_SILENT_SECONDS : SILENT_SECONDS)
            ? NULL
            : json_pack("{s:s,s:o,s:i,s:i,s:f,s:o}", "kind", BUILD_KINDS[kind], "name",
                        json_lossy_string(timeline->name, strlen(timeline->name)), "done", tally.done, "files",
                        tally.total, "seconds", seconds, "doing", json_lossy_string(doing, strlen(doing)));
    arena_free(&tally.arena);
    return status;
}
