#include "client/c/connection.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "client/c/progress.h"
#include "client/c/starter.h"
#include "protocol/error.h"
#include "util/clock.h"

enum { START_SECONDS = 20, ATTEMPTS = 8 };

// A daemon at work gives a sign of life twice a second. A runner gives none while it opens its device.
enum { DAEMON_SILENCE_SECONDS = 10, RUNNER_SILENCE_SECONDS = 120 };

// The variables that compilers, loaders and kjit itself read.
static const char CONTEXT_VARIABLES[] =
    "PATH CXX CUDA_HOME CUDA_PATH CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER LD_LIBRARY_PATH CPATH CPLUS_INCLUDE_PATH "
    "LIBRARY_PATH COMPILER_PATH GCC_EXEC_PREFIX HOME ROCM_PATH PYTORCH_ROCM_ARCH HIP_VISIBLE_DEVICES "
    "ROCR_VISIBLE_DEVICES HSA_OVERRIDE_GFX_VERSION HSA_XNACK AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN "
    "AWS_REGION AWS_DEFAULT_REGION AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3 AWS_CA_BUNDLE SSL_CERT_FILE REDISCLI_AUTH";

typedef struct {
    FrameReader reader; // first, so that freeing it frees all
    struct sockaddr_un address;
    ino_t socket_inode;
    uint64_t settings; // that led to it
} Connection;

static _Atomic(Connection *) idle_connection;

static bool is_interrupted(void *unused) { return host_interrupted(); }
const Patience HOST_PATIENCE = {is_interrupted, NULL};

static void disconnect(Connection *connection) {
    if (connection) close(connection->reader.fd);
    free(connection);
}

static void drop_idle_connection(void) { disconnect(atomic_exchange(&idle_connection, NULL)); }
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, drop_idle_connection); }

static ino_t inode_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

// -1 with errno set, EPERM for another user's socket.
static int dial(const struct sockaddr_un *address) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return -1;
    int error = connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 ? errno
                : peer_is_this_user(fd)                                             ? 0
                                                                                    : EPERM;
    if (!error) return fd;
    close(fd);
    errno = error;
    return -1;
}

static kjit_status dial_or_start(const Location *location, bool may_start, int *fd) {
    double deadline = monotonic_seconds() + START_SECONDS;
    for (int tries = 0; (*fd = dial(&location->socket)) < 0; tries++) {
        if (errno == EINTR) continue;
        if ((errno != ENOENT && errno != ECONNREFUSED) || monotonic_seconds() > deadline)
            return fail(KJIT_ERROR_SYSTEM, "can't reach the daemon at %s: %s", location->socket.sun_path,
                        strerror(errno));
        if (!may_start) return fail(KJIT_ERROR_NOT_FOUND, "the daemon is not running");
        if (host_interrupted()) return fail(KJIT_ERROR_INTERRUPTED, "interrupted");
        if (tries % 8 == 0)
            TRY(start_daemon(location));
        else
            usleep(5000);
    }
    return KJIT_OK;
}

static void print_notice_once(const char *notice) {
    static _Atomic uint64_t printed[32];
    uint64_t hash = XXH3_64bits(notice, strlen(notice)) | 1;
    for (size_t i = 0; i < COUNT(printed); i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&printed[i], &found, hash)) break;
        if (found == hash) return;
    }
    char line[1024];
    snprintf(line, sizeof line, "kjit: %.1000s\n", notice);
    host_print(line, true);
}

static kjit_status open_connection(bool may_start, Connection **out) {
    Connection *connection = atomic_exchange(&idle_connection, NULL);
    uint64_t settings = location_settings();
    *out = connection;
    if (connection && settings && connection->settings == settings) return KJIT_OK;
    Location location;
    kjit_status status = locate(&location);
    if (status) disconnect(connection);
    TRY(status);
    if (location.is_makeshift)
        print_notice_once("HOME is not set, so the cache is in a temporary folder; KJIT_CACHE_DIR names a better one");
    if (!connection || !equal(connection->address.sun_path, location.socket.sun_path)) {
        disconnect(connection);
        int fd;
        TRY(dial_or_start(&location, may_start, &fd));
        connection = malloc(sizeof *connection);
        if (!connection) {
            close(fd);
            return fail_no_memory();
        }
        connection->reader.fd = fd;
        connection->reader.start = connection->reader.end = 0;
        connection->address = location.socket;
        connection->socket_inode = inode_of(location.socket.sun_path);
    }
    connection->settings = settings;
    *out = connection;
    return KJIT_OK;
}

static kjit_status not_utf8(const char *name, const char *text) {
    return fail(KJIT_ERROR_REQUEST, "%s is not valid UTF-8: %s", name, text);
}

kjit_status set_text(json_t *object, const char *name, const char *text) {
    return text && json_object_set_new(object, name, json_string(text)) != 0 ? not_utf8(name, text) : KJIT_OK;
}

kjit_status set_list(json_t *object, const char *name, const char *const *until_null) {
    if (!until_null || !*until_null) return KJIT_OK;
    json_t *list = json_array();
    if (json_object_set_new(object, name, list) != 0) return fail_no_memory();
    for (; *until_null; until_null++)
        if (json_array_append_new(list, json_string(*until_null)) != 0) return not_utf8(name, *until_null);
    return KJIT_OK;
}

static kjit_status add_context(json_t *header) {
    char folder[PATH_MAX];
    if (!json_object_get(header, "cwd")) TRY(set_text(header, "cwd", getcwd(folder, sizeof folder)));
    if (json_object_set_new(header, "version", json_integer(PROTOCOL_VERSION)) != 0) return fail_no_memory();
    if (json_object_set_new(header, "heartbeat", json_true()) != 0) return fail_no_memory();
    if (json_object_get(header, "env")) return KJIT_OK;
    json_t *variables = json_object();
    if (json_object_set_new(header, "env", variables) != 0) return fail_no_memory();
    for (char **entry = environ; entry && *entry; entry++) {
        int length = (int)strcspn(*entry, "=");
        if (!(*entry)[length] || !(starts_with(*entry, "KJIT_") || word_in_list(*entry, length, CONTEXT_VARIABLES)))
            continue;
        char name[64];
        snprintf(name, sizeof name, "%.*s", length, *entry);
        TRY(set_text(variables, name, *entry + length + 1));
    }
    return KJIT_OK;
}

kjit_status accept_reply(Frame *reply) {
    const json_t *notices = json_object_get(reply->header, "notices"), *error = json_object_get(reply->header, "error");
    for (size_t i = 0; string_at(notices, i); i++) print_notice_once(string_at(notices, i));
    if (get_string(reply->header, "output")) host_print(get_string(reply->header, "output"), false);
    if (!error) return KJIT_OK;
    kjit_status status = fail_as_replied(error);
    frame_free(reply);
    return status;
}

// A hit is answered in about the time that it takes to go to sleep and be woken.
static void expect_prompt_reply(int fd) {
    double deadline = monotonic_seconds() + 200e-6;
    while (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 0 && monotonic_seconds() < deadline)
        sched_yield();
}

// How long a request may still wait.
typedef struct {
    double deadline, silence_limit;
    double silence, last_asked;
    enum { WAITING, INTERRUPTED, PAST_DEADLINE, DAEMON_SILENT } state;
} Wait;

static bool is_over(void *opaque) {
    Wait *wait = opaque;
    double now = monotonic_seconds();
    wait->silence += fmin(now - wait->last_asked, 0.5); // a longer gap means that this process was suspended too
    wait->last_asked = now;
    wait->state = host_interrupted()                    ? INTERRUPTED
                  : now > wait->deadline                ? PAST_DEADLINE
                  : wait->silence > wait->silence_limit ? DAEMON_SILENT
                                                        : WAITING;
    return wait->state != WAITING;
}

static IoResult exchange(FrameReader *reader, const json_t *header, Bytes payload, Frame *reply, Wait *wait) {
    Patience patience = {is_over, wait};
    IoResult result = frame_send(reader->fd, header, payload, &patience);
    if (result == IO_CLOSED) result = IO_OK; // a daemon that refuses a request says why before it hangs up
    expect_prompt_reply(reader->fd);
    Progress shown = {0};
    while (!result) {
        result = frame_receive(reader, reply, &patience);
        const char *progress = result ? NULL : get_string(reply->header, "progress");
        if (!progress) break;
        if (*progress && !shown.is_hosted) clear_status(&shown);
        if (*progress) print_progress_line(progress);
        if (json_object_get(reply->header, "status")) show_status(&shown, json_object_get(reply->header, "status"));
        frame_free(reply);
        wait->silence = 0;
    }
    clear_status(&shown);
    return result;
}

// Without its socket and lock, a daemon no longer keeps another from starting, and it leaves if it ever wakes.
static void pass_over_daemon(const Connection *connection) {
    const char *socket_path = connection->address.sun_path;
    char lock_path[PATH_MAX];
    print_notice_once("the daemon has stopped answering, so another takes its place");
    if (inode_of(socket_path) != connection->socket_inode) return; // another client has seen to it
    if (format_path(lock_path, "%s.lock", socket_path)) unlink(lock_path);
    unlink(socket_path);
}

kjit_status daemon_request(json_t *header, Bytes payload, Frame *reply, FrameReader **kept) {
    TRY(add_context(header));
    double timeout = json_is_number(json_object_get(header, "timeout")) ? get_number(header, "timeout") : INFINITY;
    double deadline = monotonic_seconds() + timeout;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        Connection *connection = NULL;
        TRY(open_connection(!json_is_false(json_object_get(header, "start")), &connection));
        Wait wait = {deadline, kept ? RUNNER_SILENCE_SECONDS : DAEMON_SILENCE_SECONDS,
                     .last_asked = monotonic_seconds()};
        IoResult result = exchange(&connection->reader, header, payload, reply, &wait);
        if (result == IO_OK) {
            kjit_status status = accept_reply(reply);
            if (kept && !status)
                *kept = &connection->reader;
            else
                disconnect(kept ? connection : atomic_exchange(&idle_connection, connection));
            return status;
        }
        shutdown(connection->reader.fd, SHUT_RDWR); // cancels the request, though a forked child holds the socket too
        if (wait.state == DAEMON_SILENT) pass_over_daemon(connection);
        disconnect(connection);
        if (wait.state == INTERRUPTED) return fail(KJIT_ERROR_INTERRUPTED, "interrupted");
        if (wait.state == PAST_DEADLINE) return fail(KJIT_ERROR_INTERRUPTED, "cancelled after its %g s", timeout);
        if (result == IO_NO_MEMORY) return fail_no_memory();
        if (result == IO_MALFORMED)
            return fail(KJIT_ERROR_REQUEST, "the request or its reply is past the protocol's limits");
    }
    return fail(KJIT_ERROR_SYSTEM, "the daemon went away %d times during this request", ATTEMPTS);
}

static kjit_status request_from_text(const char *header_text, Bytes payload, Frame *reply) {
    json_t *header = frame_parse_header(header_text, strlen(header_text));
    if (!header) return fail(KJIT_ERROR_REQUEST, "a request must be a JSON object, in UTF-8 and with no NUL");
    kjit_status status = daemon_request(header, payload, reply, NULL);
    json_decref(header);
    return status;
}

kjit_status kjit_request(const char *header, char **reply_text) {
    Frame reply = {0};
    TRY(request_from_text(header, (Bytes){0}, &reply));
    char *text = json_dumps(reply.header, JSON_COMPACT);
    frame_free(&reply);
    if (!text) return fail_no_memory();
    *reply_text = text;
    return KJIT_OK;
}

kjit_status kjit_request_payload(const char *header, const void *payload, size_t size, void **reply_payload) {
    Frame reply = {0};
    TRY(request_from_text(header, (Bytes){(char *)payload, size}, &reply));
    json_decref(reply.header);
    *reply_payload = reply.payload.data;
    return KJIT_OK;
}
