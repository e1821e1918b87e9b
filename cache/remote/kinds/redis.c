// Redis and Valkey, through hiredis. An object is the string at "kjit:NAME".
//
// The socket is our own, so that compilers don't inherit it and no version's redisContext need be known.
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cache/remote/store_kind.h"
#include "util/clock.h"

enum { BRIEF_SECONDS = 300 };

typedef struct {
    int fd; // which the context closes
    redisContext *context;
} Connection;

typedef struct {
    int type;
    long long integer;
    Bytes text; // from malloc, and followed by a NUL
} Reply;

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

static json_t *configure(const Address *address, const json_t *variables, Problem *problem) {
    const char *host = address->authority, *colon = strrchr(host, ':');
    if (colon && strchr(colon, ']')) colon = NULL; // within an IPv6 address
    const char *port = colon ? colon + 1 : "6379", *database = *address->path ? address->path + 1 : NULL;
    size_t length = colon ? (size_t)(colon - host) : strlen(host), bracket = *host == '[' && length > 2;
    if (!length || !is_number(port) || strtol(port, NULL, 10) > 65535 || (database && !is_number(database))) {
        set_problem(problem, "KJIT_REMOTE must be redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], with two numbers");
        return NULL;
    }
    if (!open_library(LIBRARY_HIREDIS, problem)) return NULL;
    const char *password = *address->password ? address->password : variable_in(variables, "REDISCLI_AUTH");
    const char *user = *address->user ? address->user : NULL;
    if (!password && !address->has_password) password = user, user = NULL; // as redis-cli reads PASSWORD@HOST
    if (database && !strtol(database, NULL, 10)) database = NULL;          // which then needs no right to SELECT
    return json_pack("{s:s%,s:s,s:s?,s:s?,s:s?}", "host", host + bracket, length - 2 * bracket, "port", port,
                     "database", database, "user", user, "password", password);
}

static void disconnect(void *opaque) {
    Connection *connection = opaque;
    store_api.redisFree(connection->context);
    free(connection);
}

// Bounds the socket's next calls, connect among them. False, with errno set, when the time is up.
static bool limit_waits(int fd, double deadline) {
    long long microseconds = (long long)((deadline - monotonic_seconds()) * 1e6);
    struct timeval time = {microseconds / 1000000, microseconds % 1000000};
    errno = ETIMEDOUT;
    return microseconds > 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &time, sizeof time) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time) == 0;
}

static StoreOutcome unreachable(Exchange *exchange, int error) {
    bool is_late = error == EAGAIN || error == EINPROGRESS || error == ETIMEDOUT;
    exchange->may_pass = !error || error == ECONNRESET || error == EPIPE;
    set_problem(&exchange->problem, "%s", is_late ? TOO_SLOW : error ? strerror(error) : "it hung up, or is not Redis");
    return STORE_UNREACHABLE;
}

static int dial(const json_t *settings, Exchange *exchange) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(get_string(settings, "host"), get_string(settings, "port"), &hints, &found), fd = -1;
    if (status != 0) {
        set_problem(&exchange->problem, "%s", gai_strerror(status));
        return -1;
    }
    for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next) {
        fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && limit_waits(fd, exchange->deadline) && connect(fd, each->ai_addr, each->ai_addrlen) == 0) break;
        unreachable(exchange, errno);
        if (fd >= 0) close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    if (fd >= 0) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

// Takes hiredis's reply.
static bool copy_reply(void *theirs, Reply *reply) {
    const RedisReply0 *old = theirs;
    const RedisReply1 *new = theirs;
    Bytes text = store_api.has_hiredis_1 ? (Bytes){new->str, new->len} : (Bytes){old->str, old->len};
    *reply = (Reply){old->type, old->integer, {calloc(1, text.size + 1), text.size}};
    if (reply->text.data && text.size) memcpy(reply->text.data, text.data, text.size);
    store_api.freeReplyObject(theirs);
    return reply->text.data;
}

// Sends the command that was appended with this status. The caller frees the text of a reply that is STORE_OK.
static StoreOutcome await_reply(const Connection *connection, int status, Exchange *exchange, Reply *reply) {
    redisContext *context = connection->context;
    void *theirs = NULL;
    for (int is_sent = 0; status == REDIS_OK && !theirs;) {
        if (!limit_waits(connection->fd, exchange->deadline)) return unreachable(exchange, errno);
        errno = 0;
        if (!is_sent)
            status = store_api.redisBufferWrite(context, &is_sent);
        else if ((status = store_api.redisBufferRead(context)) == REDIS_OK)
            status = store_api.redisGetReplyFromReader(context, &theirs);
    }
    if (!theirs || !copy_reply(theirs, reply)) return unreachable(exchange, errno);
    if (reply->type != REDIS_REPLY_ERROR) return STORE_OK;
    // The rest of an error may quote the command, and so a password.
    size_t length = strspn(reply->text.data, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    set_problem(&exchange->problem, "it answered %.*s", (int)length, reply->text.data);
    exchange->may_pass = word_in_list(reply->text.data, length, "READONLY LOADING MASTERDOWN TRYAGAIN BUSY");
    free(reply->text.data);
    return STORE_REFUSED;
}

static StoreOutcome await_consent(const Connection *connection, int status, Exchange *exchange) {
    Reply reply = {0};
    StoreOutcome outcome = await_reply(connection, status, exchange, &reply);
    if (outcome == STORE_OK) free(reply.text.data);
    return outcome;
}

static StoreOutcome greet(const Connection *connection, const json_t *settings, Exchange *exchange) {
    const char *user = get_string(settings, "user"), *password = get_string(settings, "password");
    const char *database = get_string(settings, "database");
    StoreOutcome outcome = STORE_OK;
    if (password) {
        int status = user ? store_api.redisAppendCommand(connection->context, "AUTH %s %s", user, password)
                          : store_api.redisAppendCommand(connection->context, "AUTH %s", password);
        outcome = await_consent(connection, status, exchange);
    }
    if (outcome != STORE_OK || !database) return outcome;
    return await_consent(connection, store_api.redisAppendCommand(connection->context, "SELECT %s", database),
                         exchange);
}

static StoreOutcome open_connection(const json_t *settings, Exchange *exchange, void **out) {
    int fd = dial(settings, exchange);
    if (fd < 0) return STORE_UNREACHABLE;
    Connection *connection = malloc(sizeof *connection);
    redisContext *context = connection ? store_api.redisConnectFd(fd) : NULL;
    if (!context) {
        free(connection);
        close(fd);
        return unreachable(exchange, ENOMEM);
    }
    *connection = (Connection){fd, context};
    StoreOutcome outcome = greet(connection, settings, exchange);
    if (outcome == STORE_OK)
        *out = connection;
    else
        disconnect(connection);
    return outcome;
}

// GETRANGE, unlike GET, never brings more than a byte past the limit.
static int append_command(redisContext *context, const Exchange *exchange) {
    const char *name = exchange->name.text;
    if (exchange->verb == STORE_HAS) return store_api.redisAppendCommand(context, "EXISTS kjit:%s", name);
    if (exchange->verb == STORE_GET)
        return store_api.redisAppendCommand(context, "GETRANGE kjit:%s 0 %lld", name, (long long)exchange->limit);
    const char *format = exchange->verb == STORE_CREATE ? "SET kjit:%s %b EX %d NX"
                         : exchange->is_brief           ? "SET kjit:%s %b EX %d"
                                                        : "SET kjit:%s %b";
    return store_api.redisAppendCommand(context, format, name, exchange->data.data, exchange->data.size, BRIEF_SECONDS);
}

static StoreOutcome ask(const Connection *connection, Exchange *exchange) {
    Reply reply = {0};
    StoreOutcome outcome = await_reply(connection, append_command(connection->context, exchange), exchange, &reply);
    if (outcome != STORE_OK) return outcome;
    if (exchange->verb == STORE_GET) {
        exchange->data = reply.text;
        return reply.text.size > exchange->limit ? STORE_TOO_LARGE : reply.text.size ? STORE_OK : STORE_ABSENT;
    }
    free(reply.text.data);
    if (exchange->verb == STORE_HAS) return reply.integer ? STORE_OK : STORE_ABSENT;
    return reply.type == REDIS_REPLY_NIL ? STORE_TAKEN : STORE_OK;
}

static StoreOutcome exchange_with_redis(const json_t *settings, void **connection, Exchange *exchange) {
    if (*connection) {
        StoreOutcome outcome = ask(*connection, exchange);
        if (outcome != STORE_UNREACHABLE) return outcome;
        disconnect(*connection); // servers close connections that lie idle, so a new one gets its chance
        *connection = NULL;
        exchange->may_pass = false;
    }
    StoreOutcome outcome = open_connection(settings, exchange, connection);
    return *connection ? ask(*connection, exchange) : outcome;
}

const StoreKind REDIS_STORE = {"redis valkey", configure, exchange_with_redis, disconnect, .fails_over = true};
