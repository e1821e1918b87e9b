// The daemon's loop: connections, frames, and when to leave.
//
// A connection has one request at a time, and is reading it, working on it or writing its reply. It is read while it
// works too, since a client that hangs up cancels its request. Only the loop's thread touches a connection; a request's
// thread touches the request, and wakes the loop for progress and when it is done.
#include "daemon/server/server.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/build/background.h"
#include "daemon/build/process.h"
#include "daemon/build/timeline/status.h"
#include "daemon/build/workers.h"
#include "daemon/compile/snapshot/pool.h"
#include "daemon/runner/supervisor.h"
#include "daemon/server/bookkeeping.h"
#include "daemon/server/operations.h"
#include "protocol/error.h"
#include "protocol/location.h"
#include "util/clock.h"

enum {
    MAX_CONNECTIONS = 2048,
    MAX_REQUEST_HEADER_BYTES = 4 << 20,
    MAX_REQUEST_BYTES = 64 << 20,
    MAX_INBOX_BYTES = 256 << 20, // of all connections together
    READ_BYTES = 16 << 10,
    SPARE_WORKER_SECONDS = 60,
};

typedef struct {
    Request request;
    Arena arena;
    Task task;
    Answer answer;
    pthread_t thread;
    bool on_thread, wants_heartbeat;
    atomic_bool finished;
} Work;

typedef struct Connection {
    uv_pipe_t pipe;
    LIST_ENTRY(Connection) link;
    Bytes inbox;
    size_t capacity;
    double last_heard;
    pid_t client;
    Work *job;
    bool closing, closed, paused;
} Connection;

typedef struct {
    uv_write_t write;
    Bytes head;
    bool is_reply;
} Outgoing;

static struct {
    const Service *service;
    uv_pipe_t listener;
    uv_async_t wake;
    uv_timer_t upkeep;
    uv_signal_t terminate;
    LIST_HEAD(, Connection) connections;
    int connection_count, connection_limit, thread_count;
    size_t inbox_bytes;
    double idle_seconds, last_active;
    ino_t socket_inode;
    bool stopping, is_stranded, has_garbage;
} server;

static void take_next_request(Connection *connection);

static void free_job(Connection *connection) {
    Work *job = connection->job;
    arena_free(&job->arena);
    frame_free(&job->request.frame);
    json_decref(job->request.notices);
    json_decref(job->request.unsent_progress);
    pthread_mutex_destroy(&job->request.lock);
    free(job);
    connection->job = NULL;
    server.last_active = monotonic_seconds();
}

static bool resize_inbox(Connection *connection, size_t capacity) {
    char *data = capacity ? realloc(connection->inbox.data, capacity) : NULL;
    if (capacity && !data) return false;
    if (!capacity) free(connection->inbox.data);
    server.inbox_bytes += capacity - connection->capacity;
    connection->inbox.data = data;
    connection->capacity = capacity;
    return true;
}

static void free_if_done(Connection *connection) {
    if (!connection->closed || (connection->job && connection->job->on_thread)) return;
    if (connection->job) free_job(connection);
    LIST_REMOVE(connection, link);
    free(connection);
    if (--server.connection_count == 0 && server.stopping) uv_stop(uv_default_loop());
}

static void on_closed(uv_handle_t *pipe) {
    ((Connection *)pipe)->closed = true;
    free_if_done((Connection *)pipe);
}

static void hang_up(Connection *connection) {
    if (connection->closing) return;
    connection->closing = true;
    if (connection->job) connection->job->request.client_gone = true;
    uv_close((uv_handle_t *)&connection->pipe, on_closed);
    resize_inbox(connection, 0);
}

// Makes room by dropping the connection that has been silent longest, of those whose request is not being worked on.
static bool drop_most_silent(const Connection *spared, bool must_hold_memory) {
    Connection *victim = NULL, *connection;
    LIST_FOREACH(connection, &server.connections, link) {
        if (connection == spared || connection->closing || (connection->job && connection->job->on_thread) ||
            (must_hold_memory && !connection->capacity))
            continue;
        if (!victim || connection->last_heard < victim->last_heard) victim = connection;
    }
    if (victim) hang_up(victim);
    return victim;
}

static bool socket_is_ours(void) {
    struct stat status;
    return stat(server.service->socket, &status) == 0 && status.st_ino == server.socket_inode;
}

// Clients with a request under way ask the next daemon.
static void stop(void) {
    if (server.stopping) return;
    server.stopping = true;
    if (socket_is_ours()) unlink(server.service->socket);
    uv_close((uv_handle_t *)&server.listener, NULL);
    Connection *connection;
    LIST_FOREACH(connection, &server.connections, link) {
        if (connection->job) connection->job->request.daemon_stopping = true;
        hang_up(connection);
    }
    if (!server.connection_count) uv_stop(uv_default_loop());
}

static void on_written(uv_write_t *write, int status) {
    Outgoing *outgoing = (Outgoing *)write;
    Connection *connection = (Connection *)write->handle;
    bool was_reply = outgoing->is_reply;
    free(outgoing->head.data);
    free(outgoing);
    if (was_reply && connection->job->answer.sequel == THEN_STOP) stop();
    if (status < 0) hang_up(connection);
    if (!was_reply || connection->closing) return;
    free_job(connection);
    take_next_request(connection);
}

static void send_frame(Connection *connection, Frame frame, bool is_reply) {
    if (connection->closing) return;
    Outgoing *outgoing = allocated(calloc(1, sizeof *outgoing));
    outgoing->is_reply = is_reply;
    bool ready = frame_head(frame.header, frame.payload.size, &outgoing->head);
    uv_buf_t parts[] = {{outgoing->head.data, outgoing->head.size}, {frame.payload.data, frame.payload.size}};
    if (ready && uv_write(&outgoing->write, (uv_stream_t *)&connection->pipe, parts, COUNT(parts), on_written) == 0)
        return;
    free(outgoing->head.data);
    free(outgoing);
    hang_up(connection);
}

static void send_progress_so_far(Connection *connection) {
    Request *request = &connection->job->request;
    pthread_mutex_lock(&request->lock);
    json_t *lines = request->unsent_progress;
    request->unsent_progress = NULL;
    pthread_mutex_unlock(&request->lock);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_t *header = json_pack("{s:O}", "progress", json_array_get(lines, i));
        send_frame(connection, (Frame){.header = header}, false);
        json_decref(header);
    }
    json_decref(lines);
}

static void deliver_answer(Connection *connection) {
    Work *job = connection->job;
    bookkeeping_after(&job->request);
    send_progress_so_far(connection);
    if (job->answer.sequel == THEN_START_RUNNER && !connection->closing) {
        uv_os_fd_t fd;
        uv_fileno((uv_handle_t *)&connection->pipe, &fd);
        start_runner(&job->task, fd, job->answer.frame.header);
        hang_up(connection);
    }
    send_frame(connection, job->answer.frame, true);
    free_if_done(connection);
}

static void wake_loop(void) { uv_async_send(&server.wake); }

static void on_wake(uv_async_t *wake) {
    for (Connection *connection = LIST_FIRST(&server.connections), *next; connection; connection = next) {
        next = LIST_NEXT(connection, link);
        Work *job = connection->job;
        if (!job || !job->on_thread) continue;
        send_progress_so_far(connection);
        if (!job->finished) continue;
        pthread_join(job->thread, NULL);
        job->on_thread = false;
        server.thread_count--;
        server.has_garbage = true;
        deliver_answer(connection);
    }
}

static void *work_on_thread(void *opaque) {
    Work *job = opaque;
    answer_request(&job->task, &job->answer);
    job->finished = true;
    wake_loop();
    return NULL;
}

static void refuse(Connection *connection, kjit_status status, const char *message) {
    Work *job = connection->job;
    job->answer = (Answer){.frame.header = arena_json(&job->arena, error_reply(status, message, NULL))};
    deliver_answer(connection);
}

static void start_job(Connection *connection, Frame frame) {
    Work *job = connection->job = allocated(calloc(1, sizeof *job));
    job->request = (Request){.service = server.service,
                             .frame = frame,
                             .arrived = monotonic_seconds(),
                             .client = connection->client,
                             .on_loop = true,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .wake_loop = wake_loop};
    job->task = (Task){.request = &job->request, .arena = &job->arena};
    if (!frame.header) {
        refuse(connection, KJIT_ERROR_REQUEST,
               "a frame's header must be a JSON object, in UTF-8 and at most 2048 levels deep");
    } else if (answer_request(&job->task, &job->answer)) {
        deliver_answer(connection);
    } else {
        job->request.on_loop = job->request.needs_thread = false;
        job->wants_heartbeat = get_flag(frame.header, "heartbeat");
        json_array_clear(job->request.notices);
        job->on_thread = pthread_create(&job->thread, NULL, work_on_thread, job) == 0;
        server.thread_count += job->on_thread;
        if (!job->on_thread) refuse(connection, KJIT_ERROR_SYSTEM, "the daemon can't start another thread");
    }
}

// An empty buffer makes the read fail, which costs only this connection.
static void on_allocate(uv_handle_t *pipe, size_t suggested, uv_buf_t *buffer) {
    Connection *connection = (Connection *)pipe;
    size_t size = connection->inbox.size;
    *buffer = (uv_buf_t){0};
    if (connection->capacity - size < READ_BYTES) {
        if (!resize_inbox(connection, (2 * size < MAX_REQUEST_BYTES ? 2 * size : MAX_REQUEST_BYTES) + 2 * READ_BYTES))
            return;
        while (server.inbox_bytes > MAX_INBOX_BYTES && drop_most_silent(connection, true)) continue;
    }
    *buffer = (uv_buf_t){connection->inbox.data + size, connection->capacity - size};
}

static void on_read(uv_stream_t *pipe, ssize_t got, const uv_buf_t *buffer) {
    Connection *connection = (Connection *)pipe;
    if (got < 0) {
        hang_up(connection);
        return;
    }
    connection->inbox.size += (size_t)got;
    connection->last_heard = monotonic_seconds();
    connection->paused = connection->job && connection->inbox.size > READ_BYTES; // it sends ahead of its replies
    if (connection->paused) uv_read_stop(pipe);
    take_next_request(connection);
}

static void refuse_and_hang_up(Connection *connection, const char *message) {
    json_t *reply = error_reply(KJIT_ERROR_REQUEST, message, NULL);
    send_frame(connection, (Frame){.header = reply}, false);
    json_decref(reply);
    hang_up(connection);
}

static void take_next_request(Connection *connection) {
    Bytes *inbox = &connection->inbox;
    FramePrefix prefix;
    if (connection->job || connection->closing) return;
    if (connection->paused) uv_read_start((uv_stream_t *)&connection->pipe, on_allocate, on_read);
    connection->paused = false;
    if (inbox->size < sizeof prefix) return;
    memcpy(&prefix, inbox->data, sizeof prefix);
    size_t size = sizeof prefix + (size_t)prefix.header_size + prefix.payload_size;
    if (prefix.header_size > MAX_REQUEST_HEADER_BYTES || size > MAX_REQUEST_BYTES) {
        refuse_and_hang_up(connection, "the request is past the limit of 4 MiB of header and 64 MiB in all");
        return;
    }
    if (inbox->size < size) return;

    const char *header = inbox->data + sizeof prefix;
    Frame frame = {.payload = {malloc(prefix.payload_size + 1), prefix.payload_size}};
    if (!frame.payload.data) {
        refuse_and_hang_up(connection, "the daemon has no memory for this request");
        return;
    }
    frame.header = frame_parse_header(header, prefix.header_size);
    server.has_garbage |= size > READ_BYTES;
    *(char *)mempcpy(frame.payload.data, header + prefix.header_size, prefix.payload_size) = '\0';
    inbox->size -= size;
    memmove(inbox->data, inbox->data + size, inbox->size);
    if (!inbox->size) resize_inbox(connection, 0);
    start_job(connection, frame);
}

static pid_t peer_process(int fd) {
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

// Connections that have hung up count until the end of the loop's turn.
static bool make_room_for(const Connection *newcomer) {
    if (drop_most_silent(newcomer, false)) return true;
    const Connection *connection;
    LIST_FOREACH(connection, &server.connections, link) {
        if (connection->closing && !connection->job) return true;
    }
    return false;
}

static void on_connection(uv_stream_t *listener, int status) {
    if (status < 0) return;
    Connection *connection = allocated(calloc(1, sizeof *connection));
    uv_pipe_init(listener->loop, &connection->pipe, 0);
    LIST_INSERT_HEAD(&server.connections, connection, link);
    server.connection_count++;
    connection->last_heard = monotonic_seconds();
    uv_os_fd_t fd;
    if (uv_accept(listener, (uv_stream_t *)&connection->pipe) != 0 ||
        uv_fileno((uv_handle_t *)&connection->pipe, &fd) != 0 || !peer_is_this_user(fd) ||
        uv_read_start((uv_stream_t *)&connection->pipe, on_allocate, on_read) != 0)
        hang_up(connection);
    else if (server.connection_count > server.connection_limit && !make_room_for(connection))
        refuse_and_hang_up(connection, "the daemon is at its limit of requests at once");
    else
        connection->client = peer_process(fd);
}

// A build needs several descriptors of its own.
static int connections_allowed(void) {
    long share = sysconf(_SC_OPEN_MAX) / 2;
    return share < MAX_CONNECTIONS ? (int)share : MAX_CONNECTIONS;
}

static bool is_uninstalled(void) {
    struct stat program;
    return !is_folder(server.service->headers) || (stat(OWN_PROGRAM, &program) == 0 && program.st_nlink == 0);
}

// Lets a client tell a long build from a daemon that has been stopped. One that isn't reading is sent no more.
static void send_heartbeats(void) {
    Connection *connection;
    LIST_FOREACH(connection, &server.connections, link) {
        Work *job = connection->job;
        if (!job || !job->on_thread || !job->wants_heartbeat ||
            uv_stream_get_write_queue_size((uv_stream_t *)&connection->pipe))
            continue;
        json_t *beat = allocated(json_pack("{s:s,s:o*}", "progress", "", "status", timeline_status(&job->request)));
        send_frame(connection, (Frame){.header = beat}, false);
        json_decref(beat);
    }
}

// Once its socket has been cleaned away, or kjit replaced, the daemon must make way for another. Runners live on.
static void on_upkeep(uv_timer_t *timer) {
    send_heartbeats();
    workers_retire(SPARE_WORKER_SECONDS, 1);
    retire_snapshots(SNAPSHOT_IDLE_SECONDS);
    if (server.thread_count || runner_count() || background_count(true)) server.last_active = monotonic_seconds();
    if (!server.thread_count && server.has_garbage) {
        malloc_trim(0);
        server.has_garbage = false;
    }
    if (server.stopping) return;
    server.is_stranded = !socket_is_ours() || is_uninstalled();
    if (server.is_stranded || monotonic_seconds() - server.last_active > server.idle_seconds) stop();
}

static void on_terminate(uv_signal_t *signal, int number) { stop(); }

void serve(const Service *service, int listener, double idle_seconds) {
    uv_loop_t *loop = uv_default_loop();
    struct stat status = {0};
    stat(service->socket, &status);
    server.service = service;
    server.socket_inode = status.st_ino;
    server.idle_seconds = idle_seconds;
    server.connection_limit = connections_allowed();
    server.last_active = monotonic_seconds();
    uv_async_init(loop, &server.wake, on_wake);
    bookkeeping_start(service->cache);
    uv_timer_init(loop, &server.upkeep);
    uv_timer_start(&server.upkeep, on_upkeep, 500, 500);
    uv_signal_init(loop, &server.terminate);
    uv_signal_start(&server.terminate, on_terminate, SIGTERM);
    uv_pipe_init(loop, &server.listener, 0);
    if (uv_pipe_open(&server.listener, listener) == 0 &&
        uv_listen((uv_stream_t *)&server.listener, SOMAXCONN, on_connection) == 0)
        uv_run(loop, UV_RUN_DEFAULT);
    end_background();
    bookkeeping_finish();
    if (!server.is_stranded) end_runners();
    workers_retire(0, 0);
    retire_snapshots(0);
}
