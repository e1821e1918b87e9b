#include "protocol/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const KIND_NAMES[] = {
    [KJIT_OK] = "",
    [KJIT_ERROR_SYSTEM] = "system",
    [KJIT_ERROR_REQUEST] = "request",
    [KJIT_ERROR_COMPILE] = "compile",
    [KJIT_ERROR_LAUNCH] = "launch",
    [KJIT_ERROR_TYPE] = "type",
    [KJIT_ERROR_OVERFLOW] = "overflow",
    [KJIT_ERROR_NOT_FOUND] = "not_found",
    [KJIT_ERROR_INTERRUPTED] = "interrupted",
};

static pthread_key_t message_key, log_key, diagnostics_key;
static pthread_once_t keys_made = PTHREAD_ONCE_INIT;
static _Thread_local bool has_failed;
static kjit_hooks hooks;

static void make_keys(void) {
    pthread_key_create(&message_key, free);
    pthread_key_create(&log_key, free);
    pthread_key_create(&diagnostics_key, free);
}

static char *stored(const pthread_key_t *key) {
    pthread_once(&keys_made, make_keys);
    return pthread_getspecific(*key);
}

static void store(const pthread_key_t *key, char *text) {
    char *old = stored(key);
    free(pthread_setspecific(*key, text) == 0 ? old : text);
}

void record_failure(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *message;
    if (vasprintf(&message, format, arguments) < 0) message = NULL;
    va_end(arguments);
    store(&message_key, message);
    store(&log_key, NULL);
    store(&diagnostics_key, NULL);
    has_failed = true;
}

kjit_status fail_as_replied(const json_t *error) {
    kjit_status status = KJIT_ERROR_SYSTEM;
    for (size_t i = 1; i < COUNT(KIND_NAMES); i++)
        if (equal(KIND_NAMES[i], get_string_or(error, "kind", ""))) status = (kjit_status)i;
    fail(status, "%s", get_string_or(error, "message", "the daemon gave no reason"));
    store(&log_key, strdup(get_string_or(error, "log", "")));
    store(&diagnostics_key, json_dumps(json_object_get(error, "diagnostics"), JSON_COMPACT));
    return status;
}

json_t *error_reply(kjit_status status, const char *message, const char *log) {
    return json_pack("{s:{s:s,s:o,s:o*}}", "error", "kind", KIND_NAMES[status], "message",
                     json_lossy_string(message, strlen(message)), "log",
                     log ? json_lossy_string(log, strlen(log)) : NULL);
}

const char *kjit_error_message(void) {
    const char *message = stored(&message_key);
    return message ? message : has_failed ? "out of memory" : "";
}

const char *kjit_error_log(void) {
    const char *log = stored(&log_key);
    return log ? log : "";
}

const char *kjit_error_diagnostics(void) {
    const char *diagnostics = stored(&diagnostics_key);
    return diagnostics ? diagnostics : "[]";
}

void kjit_set_hooks(const kjit_hooks *new_hooks) { hooks = new_hooks ? *new_hooks : (kjit_hooks){0}; }

bool host_may_interrupt(void) { return hooks.interrupted; }
bool host_interrupted(void) { return hooks.interrupted && hooks.interrupted(); }
bool host_show_progress(const char *bar) { return hooks.progress && hooks.progress(bar); }

void host_print(const char *text, bool is_notice) {
    if (hooks.print) {
        hooks.print(text, is_notice);
        return;
    }
    fputs(text, is_notice ? stderr : stdout);
    fflush(is_notice ? stderr : stdout);
}
