#include "cache/remote/remote.h"

#include <stdlib.h>

#include "cache/remote/address.h"

static const double DEFAULT_TIMEOUT_SECONDS = 0.8;
enum { LONGEST_TIMEOUT_SECONDS = 600, BACKGROUND_SECONDS = 10 };
enum { SLOWEST_DOWNLOAD = 2 << 20, SLOWEST_UPLOAD = 256 << 10 }; // bytes a second

static bool read_timeout(const json_t *variables, double *timeout, Problem *problem) {
    const char *text = variable_in(variables, "KJIT_REMOTE_TIMEOUT");
    char *rest = "";
    *timeout = text ? strtod(text, &rest) : DEFAULT_TIMEOUT_SECONDS;
    return (!*rest && *timeout > 0 && *timeout <= LONGEST_TIMEOUT_SECONDS) ||
           set_problem(problem, "KJIT_REMOTE_TIMEOUT must be a number of seconds, up to %d", LONGEST_TIMEOUT_SECONDS);
}

static bool read_keys(Remote *remote, const json_t *variables, const char *folder, Problem *problem) {
    const char *file = variable_in(variables, "KJIT_REMOTE_SIGNING_KEY");
    char path[PATH_MAX] = "";
    if (file) format_path(path, "%s/%s", *file == '/' ? "" : folder, file);
    remote->uploads = file != NULL;
    if ((file && !read_signing_key(path, &remote->signer, problem)) ||
        !parse_trusted_keys(get_string_or(variables, "KJIT_REMOTE_TRUSTED_KEYS", ""), &remote->trusted, problem))
        return false;
    return remote->uploads || remote->trusted.count ||
           set_problem(problem, "set KJIT_REMOTE_TRUSTED_KEYS to download, or KJIT_REMOTE_SIGNING_KEY to upload");
}

// The daemon's working folder is not the client's.
static Store *open_store(const json_t *given, const char *folder, double timeout, Problem *problem) {
    static const char *const files[] = {"SSL_CERT_FILE", "AWS_CA_BUNDLE"};
    json_t *variables = json_deep_copy(given);
    for (size_t i = 0; i < COUNT(files); i++) {
        const char *file = variable_in(given, files[i]);
        if (file && *file != '/') json_object_set_new(variables, files[i], json_sprintf("%s/%s", folder, file));
    }
    Store *store = store_open(get_string_or(variables, "KJIT_REMOTE", ""), variables, timeout, problem);
    json_decref(variables);
    return store;
}

Remote *remote_open(Cache *cache, const json_t *variables, const char *folder, Problem *problem) {
    Remote *remote = malloc(sizeof *remote);
    if (!remote) {
        set_problem(problem, "memory ran out");
        return NULL;
    }
    *remote = (Remote){1, cache};
    if (read_timeout(variables, &remote->timeout, problem) &&
        (remote->store = open_store(variables, folder, remote->timeout, problem)) &&
        read_keys(remote, variables, folder, problem))
        return remote;
    remote_release(remote);
    return NULL;
}

Remote *remote_retain(Remote *remote) {
    atomic_fetch_add(&remote->references, 1);
    return remote;
}

void remote_release(Remote *remote) {
    if (!remote || atomic_fetch_sub(&remote->references, 1) > 1) return;
    store_release(remote->store);
    explicit_bzero(&remote->signer, sizeof remote->signer);
    free(remote);
}

static bool add_address(KeyBuilder *key, const char *url) {
    Address address;
    Problem problem;
    if (!url || !parse_address("", url, &address, &problem)) return false;
    key_add(key, address.scheme);
    key_add(key, address.authority);
    key_add(key, address.path);
    return true;
}

bool identify_store(const json_t *variables, Key *identity) {
    const char *url = variable_in(variables, "KJIT_REMOTE");
    KeyBuilder key;
    key_start(&key, "store");
    if (!add_address(&key, url)) return false;
    if (starts_with(url, "s3:") && !add_address(&key, variable_in(variables, "AWS_ENDPOINT_URL_S3")))
        add_address(&key, variable_in(variables, "AWS_ENDPOINT_URL"));
    *identity = key_finish(&key);
    return true;
}

StoreOutcome remote_exchange(Remote *remote, Exchange *exchange) {
    StoreOutcome outcome = store_exchange(remote->store, exchange);
    if (is_error(outcome)) cache_count(remote->cache, COUNTER_REMOTE_ERRORS, 1);
    return outcome;
}

double download_seconds(const Remote *remote, size_t size) { return remote->timeout + (double)size / SLOWEST_DOWNLOAD; }

double upload_seconds(const Remote *remote, size_t size) {
    return BACKGROUND_SECONDS + remote->timeout + (double)size / SLOWEST_UPLOAD;
}
