// Plain HTTP and S3, through libcurl. An object is at "URL/NAME". S3 is HTTP with signed requests.
//
// Redirects are not followed, so credentials go only to the host that the user named. They come from the client's
// variables alone: no file is read for them and no metadata service asked.
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "cache/remote/plugin/s3_signature.h"
#include "cache/remote/plugin/transport.h"

static const char NAME_CHARACTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

static const char *either_variable(const json_t *variables, const char *first, const char *second) {
    return variable_in(variables, first) ? variable_in(variables, first) : variable_in(variables, second);
}

static bool fits_a_header(const json_t *variables, const char *variable, Problem *problem) {
    return !strpbrk(get_string_or(variables, variable, ""), "\r\n") ||
           set_problem(problem, "%s holds a line end", variable);
}

static json_t *configure_http(const Address *address, const json_t *variables, Problem *problem) {
    if (!fits_a_header(variables, "KJIT_REMOTE_TOKEN", problem)) return NULL;
    bool has_user = *address->user || *address->password;
    const char *token = variable_in(variables, "KJIT_REMOTE_TOKEN");
    return json_pack("{s:s,s:s?,s:s?,s:s?,s:o?}", "url", address->shown, "user", has_user ? address->user : NULL,
                     "password", has_user ? address->password : NULL, "certificates",
                     variable_in(variables, "SSL_CERT_FILE"), "token_header",
                     token ? json_sprintf("Authorization: Bearer %s", token) : NULL);
}

// Other characters would have to be escaped for a signature.
static bool is_plain(const char *text, bool allows_slashes) {
    for (; *text; text++)
        if (!strchr(NAME_CHARACTERS, *text) && !(allows_slashes && *text == '/')) return false;
    return true;
}

static json_t *bucket_url(const Address *address, const json_t *variables, const char *region, Problem *problem) {
    const char *given = either_variable(variables, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *bucket = address->authority,
               *domain = starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (!given && strchr(bucket, '.')) // which Amazon's certificate doesn't cover in a host's name
        return json_sprintf("https://s3.%s.%s/%s%s", region, domain, bucket, address->path);
    if (!given) return json_sprintf("https://%s.s3.%s.%s%s", bucket, region, domain, address->path);
    Address endpoint;
    if (!parse_address("AWS_ENDPOINT_URL", given, &endpoint, problem)) return NULL;
    if (one_of(endpoint.scheme, "http https")) return json_sprintf("%s/%s%s", endpoint.shown, bucket, address->path);
    set_problem(problem, "AWS_ENDPOINT_URL must start with http:// or https://");
    return NULL;
}

static bool check_s3(const Address *address, const char *region, const char *id, const char *secret, Problem *problem) {
    if (*address->user || *address->password || !is_plain(address->authority, false) || !is_plain(address->path, true))
        return set_problem(problem, "KJIT_REMOTE must be s3://BUCKET/PREFIX, in letters, digits and - _ . /");
    if (!is_plain(region, false)) return set_problem(problem, "AWS_REGION is not the name of a region");
    if (!id != !secret) return set_problem(problem, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY must be set together");
    return true;
}

static json_t *configure_s3(const Address *address, const json_t *variables, Problem *problem) {
    const char *region = either_variable(variables, "AWS_REGION", "AWS_DEFAULT_REGION");
    const char *id = variable_in(variables, "AWS_ACCESS_KEY_ID"),
               *secret = variable_in(variables, "AWS_SECRET_ACCESS_KEY");
    if (!region) region = "us-east-1";
    if (!fits_a_header(variables, "AWS_ACCESS_KEY_ID", problem) ||
        !fits_a_header(variables, "AWS_SESSION_TOKEN", problem))
        return NULL;
    json_t *url =
        check_s3(address, region, id, secret, problem) ? bucket_url(address, variables, region, problem) : NULL;
    if (!url) return NULL;
    json_t *signer = id ? json_pack("{s:s,s:s,s:s,s:s?}", "id", id, "secret", secret, "region", region, "token",
                                    variable_in(variables, "AWS_SESSION_TOKEN"))
                        : NULL;
    return json_pack("{s:o,s:s,s:o*,s:s?}", "url", url, "region", region, "signer", signer, "certificates",
                     either_variable(variables, "AWS_CA_BUNDLE", "SSL_CERT_FILE"));
}

// A word of the server's, safe to show.
typedef struct {
    char text[48];
} Word;

static Word word_at(const char *start, const char *end) {
    Word word = {0};
    for (size_t i = 0; start + i < end && i + 1 < sizeof word.text && start[i] && strchr(NAME_CHARACTERS, start[i]);
         i++)
        word.text[i] = start[i];
    return word;
}

typedef struct {
    Bytes body;
    size_t capacity, limit;
    bool is_past_limit;
    Word region; // of the bucket, where S3 tells it
} Download;

static size_t take_header(char *line, size_t one, size_t size, void *download) {
    static const char name[] = "x-amz-bucket-region: ";
    if (size > strlen(name) && strncasecmp(line, name, strlen(name)) == 0)
        ((Download *)download)->region = word_at(line + strlen(name), line + size);
    return size;
}

static size_t take_part(char *part, size_t one, size_t size, void *opaque) {
    Download *download = opaque;
    Bytes *body = &download->body;
    if ((download->is_past_limit = size > download->limit - body->size)) return 0;
    if (body->size + size > download->capacity) {
        char *data = realloc(body->data, download->capacity = 2 * (body->size + size));
        if (!data) return 0;
        body->data = data;
    }
    if (size) memcpy(body->data + body->size, part, size);
    body->size += size;
    return size;
}

static bool is_write(StoreVerb verb) { return verb == STORE_PUT || verb == STORE_CREATE; }

static void add_header(struct curl_slist **headers, const char *line) {
    struct curl_slist *longer = line ? curl_slist_append(*headers, line) : NULL;
    if (longer) *headers = longer;
}

static struct curl_slist *headers_for(const json_t *settings, const char *url, const Exchange *exchange) {
    StoreVerb verb = exchange->verb;
    struct curl_slist *headers = NULL;
    add_header(&headers, get_string(settings, "token_header"));
    if (is_write(verb)) add_header(&headers, "Content-Type: application/octet-stream");
    if (verb == STORE_CREATE) add_header(&headers, "If-None-Match: *");
    const json_t *signer = json_object_get(settings, "signer");
    if (!signer) return headers;
    const char *method = is_write(verb) ? "PUT" : verb == STORE_HAS ? "HEAD" : "GET";
    json_t *lines = sign_for_s3(signer, method, url, is_write(verb) ? exchange->data : (Bytes){"", 0});
    for (size_t i = 0; string_at(lines, i); i++) add_header(&headers, string_at(lines, i));
    json_decref(lines);
    return headers;
}

static void set_options(CURL *curl, const json_t *settings, StoreVerb verb, const Exchange *exchange) {
    set_transport_options(curl, settings, exchange);
    if (get_string(settings, "user")) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, get_string(settings, "user"));
        curl_easy_setopt(curl, CURLOPT_PASSWORD, get_string(settings, "password"));
    }
    if (verb == STORE_HAS) curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    if (!is_write(verb)) return;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)exchange->data.size);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, exchange->data.data);
}

// S3 names its errors in XML, as in <Code>NoSuchBucket</Code>.
static Word error_code(Bytes body) {
    const char *tag = body.size ? memmem(body.data, body.size, "<Code>", strlen("<Code>")) : NULL;
    return tag ? word_at(tag + strlen("<Code>"), body.data + body.size) : (Word){0};
}

static StoreOutcome outcome_of(long status, const Download *download, const json_t *settings, Exchange *exchange) {
    StoreVerb verb = exchange->verb;
    // A server that ignores If-None-Match, as nginx does, still tells a new object (201) from a replaced one (204).
    if (verb == STORE_CREATE && (status == 204 || status == 409 || status == 412)) return STORE_TAKEN;
    if (status >= 200 && status < 300) return STORE_OK;
    Word code = error_code(download->body);
    if (status == 404 && !is_write(verb) && !equal(code.text, "NoSuchBucket")) return STORE_ABSENT;
    exchange->may_pass = status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504) ||
                         one_of(code.text, "RequestTimeout OperationAborted");
    const char *region = download->region.text, *asked = get_string_or(settings, "region", region);
    if (*region && !equal(region, asked) && (status == 301 || status == 307 || status == 400))
        set_problem(&exchange->problem, "its bucket is in another region: set AWS_REGION=%s", region);
    else
        set_problem(&exchange->problem, "it answered a %s with status %ld%s%s", is_write(verb) ? "write" : "read",
                    status, *code.text ? ", " : "", code.text);
    // A full store still serves reads.
    return (status >= 500 || exchange->may_pass) && !is_write(verb) ? STORE_UNREACHABLE : STORE_REFUSED;
}

static StoreOutcome perform(CURL *curl, const json_t *settings, Exchange *exchange) {
    StoreVerb verb = exchange->verb;
    enum { MESSAGE_BYTES = 4096 }; // an error's page is read, so that the connection can be used again
    Download download = {.limit = exchange->limit + MESSAGE_BYTES};
    char url[PATH_MAX];
    format_path(url, "%s/%s", get_string(settings, "url"), exchange->name.text);
    struct curl_slist *headers = headers_for(settings, url, exchange);
    curl_easy_reset(curl);
    set_options(curl, settings, verb, exchange);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &download);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_part);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &download);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_slist_free_all(headers);
    // A server that refuses an upload may hang up before it has all been sent.
    bool has_answered = code == CURLE_OK || download.is_past_limit || status >= 400;
    StoreOutcome outcome =
        has_answered ? outcome_of(status, &download, settings, exchange) : transport_failure(code, exchange);
    if (outcome == STORE_OK && verb == STORE_GET && (download.is_past_limit || download.body.size > exchange->limit))
        outcome = STORE_TOO_LARGE;
    if (outcome == STORE_OK && verb == STORE_GET)
        exchange->data = download.body;
    else
        free(download.body.data);
    return outcome;
}

static StoreOutcome exchange_by_http(const json_t *settings, void **curl, Exchange *exchange) {
    if (!*curl && !(*curl = curl_easy_init())) {
        set_problem(&exchange->problem, "libcurl has no memory");
        return STORE_REFUSED;
    }
    return perform(*curl, settings, exchange);
}

static void disconnect(void *curl) { curl_easy_cleanup(curl); }

const StoreKind HTTP_STORE = {"http https", configure_http, exchange_by_http, disconnect};
const StoreKind S3_STORE = {"s3", configure_s3, exchange_by_http, disconnect};
