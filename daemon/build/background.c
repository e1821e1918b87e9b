#include "daemon/build/background.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/upkeep.h"
#include "util/clock.h"

enum { MOST_WAITING = 8, LOWEST_PRIORITY = 19 };

typedef struct Chore {
    TAILQ_ENTRY(Chore) link;
    Key name, version;
    Request request;
    void (*work)(Task *);
    bool is_preparation, is_put_off;
} Chore;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_ended = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, Chore) waiting = TAILQ_HEAD_INITIALIZER(waiting);
static Chore *running;
static bool has_thread;

static void free_chore(Chore *chore) {
    json_decref(chore->request.frame.header);
    json_decref(chore->request.notices);
    json_decref(chore->request.unsent_progress);
    pthread_mutex_destroy(&chore->request.lock);
    free(chore);
}

static void perform(Chore *chore) {
    Request *request = &chore->request;
    Arena arena = {0};
    Task task = {.request = request, .arena = &arena};
    double start = wall_seconds();
    request->arrived = monotonic_seconds();
    if (read_context(&task)) chore->work(&task);
    if (request->has_stored) cache_trim(request->service->cache, request->cache_limit, start);
    arena_free(&arena);
}

// On Linux a priority belongs to a thread, and passes to the threads and processes that it starts.
static void *take_chores(void *unused) {
    setpriority(PRIO_PROCESS, (id_t)gettid(), LOWEST_PRIORITY);
    pthread_mutex_lock(&lock);
    while ((running = TAILQ_FIRST(&waiting))) {
        TAILQ_REMOVE(&waiting, running, link);
        pthread_mutex_unlock(&lock);
        perform(running);
        pthread_mutex_lock(&lock);
        if (running->is_put_off && !running->request.daemon_stopping) {
            running->is_put_off = false;
            running->request.client_gone = false;
            TAILQ_INSERT_TAIL(&waiting, running, link);
        } else {
            free_chore(running);
        }
        pthread_cond_broadcast(&has_ended);
    }
    has_thread = false;
    pthread_cond_broadcast(&has_ended);
    pthread_mutex_unlock(&lock);
    return NULL;
}

// Keeps the latest `room` of those that have another name.
static void drop_waiting(const Key *name, int room) {
    for (Chore *chore = TAILQ_FIRST(&waiting), *next; chore; chore = next) {
        next = TAILQ_NEXT(chore, link);
        if (!equal(chore->name.hex, name->hex) && room-- > 0) continue;
        TAILQ_REMOVE(&waiting, chore, link);
        free_chore(chore);
    }
}

static Chore *new_chore(const Request *origin, const json_t *header, const Key *name, void (*work)(Task *)) {
    Chore *chore = allocated(malloc(sizeof *chore));
    *chore = (Chore){.name = *name,
                     .request = {.service = origin->service,
                                 .frame.header = allocated(json_deep_copy(header)),
                                 .is_background = true,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .wake_loop = origin->wake_loop},
                     .work = work};
    return chore;
}

static void start_thread(void) {
    pthread_t thread;
    if (!has_thread && (has_thread = pthread_create(&thread, NULL, take_chores, NULL) == 0)) pthread_detach(thread);
}

void work_in_background(const Request *origin, const json_t *header, const char *name, const Key *version,
                        void (*work)(Task *)) {
    Key hashed = key_of(name, strlen(name));
    Chore *chore = new_chore(origin, header, &hashed, work);
    chore->version = *version;
    pthread_mutex_lock(&lock);
    drop_waiting(&chore->name, MOST_WAITING - 1);
    TAILQ_INSERT_HEAD(&waiting, chore, link);
    if (running && equal(running->name.hex, chore->name.hex) && !equal(running->version.hex, version->hex))
        running->request.client_gone = true;
    if (running && running->is_preparation && !running->request.client_gone) {
        running->is_put_off = true;
        running->request.client_gone = true;
    }
    start_thread();
    pthread_mutex_unlock(&lock);
}

static bool is_running(const Key *name) { return running && equal(running->name.hex, name->hex); }

void prepare_in_background(const Request *origin, const json_t *header, const Key *name, void (*work)(Task *)) {
    Chore *chore = new_chore(origin, header, name, work);
    chore->is_preparation = true;
    chore->request.folder_changes = origin->folder_changes; // its name is a key, taken then
    pthread_mutex_lock(&lock);
    drop_waiting(name, MOST_WAITING);
    if (is_running(name))
        free_chore(chore);
    else
        TAILQ_INSERT_TAIL(&waiting, chore, link);
    start_thread();
    pthread_mutex_unlock(&lock);
}

void give_up_preparation(const Key *name) {
    pthread_mutex_lock(&lock);
    drop_waiting(name, MOST_WAITING);
    while (is_running(name)) {
        running->is_put_off = false;
        running->request.client_gone = true;
        pthread_cond_wait(&has_ended, &lock);
    }
    pthread_mutex_unlock(&lock);
}

int background_count(bool with_preparations) {
    pthread_mutex_lock(&lock);
    int count = running && (with_preparations || !running->is_preparation);
    const Chore *chore;
    TAILQ_FOREACH(chore, &waiting, link) count += has_thread && (with_preparations || !chore->is_preparation);
    pthread_mutex_unlock(&lock);
    return count;
}

void end_background(void) {
    pthread_mutex_lock(&lock);
    drop_waiting(&(Key){""}, 0);
    if (running) running->request.daemon_stopping = true;
    while (has_thread) pthread_cond_wait(&has_ended, &lock);
    pthread_mutex_unlock(&lock);
}
