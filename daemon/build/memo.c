#include "daemon/build/memo.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "daemon/build/admission/queue.h"
#include "daemon/build/file_events.h"
#include "util/clock.h"

enum { PATIENCE_SECONDS = 5 };

// Answers outlive an upgrade. Raise this when they are worked out in another way, or an upgraded host would keep
// identities that no new one shares.
enum { REVISION = 2 };

// A question that a request is working out. It lasts until the answer comes or the task's arena is freed.
typedef struct Pending {
    LIST_ENTRY(Pending) link;
    Key question;
    const Request *request;
    bool is_answered;
} Pending;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t answered = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, Pending) pendings;

static void drop_pending(void *pending) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE((Pending *)pending, link);
    pthread_cond_broadcast(&answered);
    pthread_mutex_unlock(&lock);
}

static void mark_answered(const Key *question) {
    pthread_mutex_lock(&lock);
    Pending *pending;
    LIST_FOREACH(pending, &pendings, link) pending->is_answered |= equal(pending->question.hex, question->hex);
    pthread_cond_broadcast(&answered);
    pthread_mutex_unlock(&lock);
}

static bool is_pending_elsewhere(const Task *task, const Key *question) {
    const Pending *pending;
    LIST_FOREACH(pending, &pendings, link) {
        if (!pending->is_answered && pending->request != task->request && equal(pending->question.hex, question->hex))
            return true;
    }
    return false;
}

static void wait_for_turn(Task *task, const Key *question) {
    Pending *pending = NEW(task->arena, Pending);
    *pending = (Pending){.question = *question, .request = task->request};
    double deadline = monotonic_seconds() + PATIENCE_SECONDS;
    pthread_mutex_lock(&lock);
    while (is_pending_elsewhere(task, question) && monotonic_seconds() < deadline) wait_briefly(&answered, &lock);
    LIST_INSERT_HEAD(&pendings, pending, link);
    pthread_mutex_unlock(&lock);
    arena_own(task->arena, drop_pending, pending);
}

static Key stamp(const json_t *files) {
    KeyBuilder key;
    key_start(&key, "stamp");
    key_add_number(&key, REVISION);
    for (size_t i = 0; string_at(files, i); i++) {
        struct stat status = {0};
        stat(string_at(files, i), &status);
        long long facts[] = {(long long)status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
        key_add_bytes(&key, facts, sizeof facts);
    }
    return key_finish(&key);
}

const char *read_note(Task *task, const char *name) {
    return arena_own(task->arena, free, cache_note(task->request->service->cache, name));
}

void write_note(Task *task, const char *name, const char *text) {
    cache_set_note(task->request->service->cache, name, text);
}

json_t *read_json_note(Task *task, const char *name) {
    const char *text = read_note(task, name);
    return text ? arena_json(task->arena, json_loads(text, 0, NULL)) : NULL;
}

void write_json_note(Task *task, const char *name, const json_t *value) {
    char *text = allocated(json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    write_note(task, name, arena_own(task->arena, free, text));
}

static json_t *answer_if_it_holds(const json_t *note) {
    if (!note) return NULL;
    Key now = stamp(json_object_get(note, "files"));
    return equal(now.hex, get_string_or(note, "stamp", "")) ? json_object_get(note, "answer") : NULL;
}

json_t *peek_at_memo(Task *task, const Key *question) {
    return answer_if_it_holds(read_json_note(task, question->hex));
}

// For a run of hits. Another host's changes to a shared disk raise no events, so the files are looked at each second
// too.
static json_t *look_up_on_loop(Task *task, const Key *question) {
    static struct {
        Key question;
        json_t *answer;
        unsigned long changes;
        double checked;
    } recent[8];
    static size_t next;
    size_t i = 0;
    while (i < COUNT(recent) && !equal(recent[i].question.hex, question->hex)) i++;
    unsigned long changes = changes_so_far();
    double now = monotonic_seconds();
    bool is_watched = i < COUNT(recent) && recent[i].answer && recent[i].changes == changes;
    if (is_watched && now < recent[i].checked + 1) return arena_json(task->arena, json_incref(recent[i].answer));
    const json_t *note = read_json_note(task, question->hex);
    if (i < COUNT(recent) && note && !is_watched)
        is_watched = watch_for_changes(task->arena, json_object_get(note, "files"));
    json_t *answer = answer_if_it_holds(note);
    if (i == COUNT(recent)) i = next++ % COUNT(recent); // watched when it is asked again
    json_decref(recent[i].answer);
    recent[i].question = *question;
    recent[i].answer = is_watched ? json_incref(answer) : NULL;
    recent[i].changes = changes;
    recent[i].checked = now;
    return answer;
}

json_t *recall_memo(Task *task, const Key *question) {
    if (task->request->on_loop) return look_up_on_loop(task, question);
    json_t *answer = peek_at_memo(task, question);
    if (answer) return answer;
    wait_for_turn(task, question);
    answer = peek_at_memo(task, question);
    if (answer) mark_answered(question);
    return answer;
}

json_t *remember_memo(Task *task, const Key *question, json_t *answer, Strings files) {
    json_t *paths = strings_to_json(files);
    Key now = stamp(paths);
    json_t *note = arena_json(
        task->arena, allocated(json_pack("{s:o,s:o,s:s}", "answer", answer, "files", paths, "stamp", now.hex)));
    write_json_note(task, question->hex, note);
    mark_answered(question);
    return answer;
}
