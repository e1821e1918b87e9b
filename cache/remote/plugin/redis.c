// Redis and Valkey. An object is the string at "kjit:NAME".
//
// hiredis writes the commands and reads the replies. libcurl carries them, as hiredis has no TLS before 1.0.
#include <hiredis/hiredis.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>

#include "cache/remote/plugin/transport.h"

enum { BRIEF_SECONDS = 300, READ_BYTES = 16 << 10 };

typedef struct {
    CURL *curl;
    redisReader *reader;
    int greetings; // that have been sent, and whose replies are still to be read
} Connection;

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

static json_t *configure(const Address *address, const json_t *variables, Problem *problem) {
    const char *host = address->authority, *colon = strrchr(host, ':');
    if (colon && strchr(colon, ']')) colon = NULL; // within an IPv6 address
    const char *port = colon ? colon + 1 : "6379", *database = *address->path ? address->path + 1 : NULL;
    int length = (int)(colon ? (size_t)(colon - host) : strlen(host));
    if (!length || !is_number(port) || strtol(port, NULL, 10) > 65535 || (database && !is_number(database))) {
        set_problem(problem, "KJIT_REMOTE must be %s://[USER:PASSWORD@]HOST[:PORT][/DATABASE], with two numbers",
                    address->scheme);
        return NULL;
    }
    const char *password = *address->password ? address->password : variable_in(variables, "REDISCLI_AUTH");
    const char *user = *address->user ? address->user : NULL;
    if (!password && !address->has_password) password = user, user = NULL; // as redis-cli reads PASSWORD@HOST
    if (database && !strtol(database, NULL, 10)) database = NULL;          // which then needs no right to SELECT
    // The scheme tells libcurl only whether to start TLS.
    json_t *url =
        json_sprintf("%s://%.*s:%s", one_of(address->scheme, "rediss valkeys") ? "https" : "http", length, host, port);
    return json_pack("{s:o,s:s?,s:s?,s:s?,s:s?}", "url", url, "database", database, "user", user, "password", password,
                     "certificates", variable_in(variables, "SSL_CERT_FILE"));
}

static void disconnect(void *opaque) {
    Connection *connection = opaque;
    curl_easy_cleanup(connection->curl);
    if (connection->reader) redisReaderFree(connection->reader);
    free(connection);
}

static CURLcode wait_until_ready(const Connection *connection, short events, const Exchange *exchange) {
    struct pollfd socket = {.fd = -1, .events = events};
    curl_easy_getinfo(connection->curl, CURLINFO_ACTIVESOCKET, &socket.fd);
    if (socket.fd < 0) return CURLE_GOT_NOTHING;
    return poll(&socket, 1, (int)milliseconds_left(exchange)) ? CURLE_OK : CURLE_OPERATION_TIMEDOUT;
}

// With no transfer of its own, libcurl has several codes for a connection that has closed.
static StoreOutcome lost(CURLcode code, Exchange *exchange) {
    if (code == CURLE_OPERATION_TIMEDOUT || code == CURLE_OUT_OF_MEMORY) return transport_failure(code, exchange);
    exchange->may_pass = true;
    set_problem(&exchange->problem, "it hung up, is not Redis, or needs rediss://");
    return STORE_UNREACHABLE;
}

static StoreOutcome send_command(const Connection *connection, Exchange *exchange, const char *format, ...) {
    char *command = NULL;
    va_list arguments;
    va_start(arguments, format);
    int size = redisvFormatCommand(&command, format, arguments);
    va_end(arguments);
    if (size < 0) return lost(CURLE_OUT_OF_MEMORY, exchange);
    CURLcode code = CURLE_OK;
    for (size_t done = 0; code == CURLE_OK && done < (size_t)size;) {
        size_t sent = 0;
        code = curl_easy_send(connection->curl, command + done, (size_t)size - done, &sent);
        if (code == CURLE_AGAIN) code = wait_until_ready(connection, POLLOUT, exchange);
        done += sent;
    }
    redisFreeCommand(command);
    return code == CURLE_OK ? STORE_OK : lost(code, exchange);
}

static CURLcode receive_more(const Connection *connection, const Exchange *exchange) {
    char part[READ_BYTES];
    size_t size = 0;
    if (!milliseconds_left(exchange)) return CURLE_OPERATION_TIMEDOUT;
    CURLcode code = curl_easy_recv(connection->curl, part, sizeof part, &size);
    if (code == CURLE_AGAIN) return wait_until_ready(connection, POLLIN, exchange);
    if (code != CURLE_OK || !size) return CURLE_GOT_NOTHING;
    return redisReaderFeed(connection->reader, part, size) == REDIS_OK ? CURLE_OK : CURLE_OUT_OF_MEMORY;
}

// Sets *out, which the caller frees, only with STORE_OK.
static StoreOutcome await_reply(const Connection *connection, Exchange *exchange, redisReply **out) {
    void *read = NULL;
    CURLcode code = CURLE_OK;
    while (code == CURLE_OK && redisReaderGetReply(connection->reader, &read) == REDIS_OK && !read)
        code = receive_more(connection, exchange);
    if (!read) return lost(code, exchange);
    redisReply *reply = read;
    if (reply->type != REDIS_REPLY_ERROR) {
        *out = reply;
        return STORE_OK;
    }
    // The rest of an error may quote the command, and so a password.
    size_t length = strspn(reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    set_problem(&exchange->problem, "it answered %.*s", (int)length, reply->str);
    exchange->may_pass = word_in_list(reply->str, length, "READONLY LOADING MASTERDOWN TRYAGAIN BUSY");
    freeReplyObject(reply);
    return STORE_REFUSED;
}

static StoreOutcome send_greetings(Connection *connection, const json_t *settings, Exchange *exchange) {
    const char *user = get_string(settings, "user"), *password = get_string(settings, "password");
    const char *database = get_string(settings, "database");
    connection->greetings = (password != NULL) + (database != NULL);
    StoreOutcome outcome = !password ? STORE_OK
                           : user    ? send_command(connection, exchange, "AUTH %s %s", user, password)
                                     : send_command(connection, exchange, "AUTH %s", password);
    return outcome == STORE_OK && database ? send_command(connection, exchange, "SELECT %s", database) : outcome;
}

static StoreOutcome await_greetings(Connection *connection, Exchange *exchange) {
    for (redisReply *reply = NULL; connection->greetings; connection->greetings--) {
        StoreOutcome outcome = await_reply(connection, exchange, &reply);
        if (outcome != STORE_OK) return outcome;
        freeReplyObject(reply);
    }
    return STORE_OK;
}

static StoreOutcome dial(Connection *connection, const json_t *settings, Exchange *exchange) {
    CURL *curl = connection->curl = curl_easy_init();
    connection->reader = redisReaderCreate();
    if (!curl || !connection->reader) return lost(CURLE_OUT_OF_MEMORY, exchange);
    set_transport_options(curl, settings, exchange);
    curl_easy_setopt(curl, CURLOPT_URL, get_string(settings, "url"));
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
    CURLcode code = curl_easy_perform(curl);
    return code == CURLE_OK ? send_greetings(connection, settings, exchange) : transport_failure(code, exchange);
}

// A read goes out behind the greetings, to save a round trip. A write waits for them, lest it land in another database.
static StoreOutcome send_request(Connection *connection, Exchange *exchange) {
    const char *name = exchange->name.text;
    if (exchange->verb == STORE_HAS) return send_command(connection, exchange, "EXISTS kjit:%s", name);
    if (exchange->verb == STORE_GET) // GETRANGE, unlike GET, never brings more than a byte past the limit
        return send_command(connection, exchange, "GETRANGE kjit:%s 0 %lld", name, (long long)exchange->limit);
    StoreOutcome outcome = await_greetings(connection, exchange);
    if (outcome != STORE_OK) return outcome;
    const char *format = exchange->verb == STORE_CREATE ? "SET kjit:%s %b EX %d NX"
                         : exchange->is_brief           ? "SET kjit:%s %b EX %d"
                                                        : "SET kjit:%s %b";
    return send_command(connection, exchange, format, name, exchange->data.data, exchange->data.size, BRIEF_SECONDS);
}

static StoreOutcome outcome_of(const redisReply *reply, Exchange *exchange) {
    if (exchange->verb == STORE_HAS) return reply->integer ? STORE_OK : STORE_ABSENT;
    if (exchange->verb != STORE_GET) return reply->type == REDIS_REPLY_NIL ? STORE_TAKEN : STORE_OK;
    if (reply->type != REDIS_REPLY_STRING || !reply->len) return STORE_ABSENT;
    if (reply->len > exchange->limit) return STORE_TOO_LARGE;
    char *copy = malloc(reply->len);
    if (!copy) return lost(CURLE_OUT_OF_MEMORY, exchange);
    exchange->data = (Bytes){memcpy(copy, reply->str, reply->len), reply->len};
    return STORE_OK;
}

static StoreOutcome ask(Connection *connection, Exchange *exchange) {
    redisReply *reply = NULL;
    StoreOutcome outcome = send_request(connection, exchange);
    if (outcome == STORE_OK) outcome = await_greetings(connection, exchange);
    if (outcome == STORE_OK) outcome = await_reply(connection, exchange, &reply);
    if (!reply) return outcome;
    outcome = outcome_of(reply, exchange);
    freeReplyObject(reply);
    return outcome;
}

static StoreOutcome exchange_with_redis(const json_t *settings, void **kept, Exchange *exchange) {
    if (*kept) {
        StoreOutcome outcome = ask(*kept, exchange);
        if (outcome != STORE_UNREACHABLE || !exchange->may_pass) return outcome;
        disconnect(*kept); // servers close connections that lie idle, so a new one gets its chance
        *kept = NULL;
        exchange->may_pass = false;
    }
    Connection *connection = calloc(1, sizeof *connection);
    if (!connection) return lost(CURLE_OUT_OF_MEMORY, exchange);
    StoreOutcome outcome = dial(connection, settings, exchange);
    if (outcome == STORE_OK) outcome = ask(connection, exchange);
    if (outcome == STORE_UNREACHABLE || connection->greetings)
        disconnect(connection);
    else
        *kept = connection;
    return outcome;
}

const StoreKind REDIS_STORE = {.schemes = "redis rediss valkey valkeys",
                               .configure = configure,
                               .exchange = exchange_with_redis,
                               .disconnect = disconnect,
                               .fails_over = true};
