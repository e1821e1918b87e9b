#include "cache/remote/plugin/transport.h"

#include <fcntl.h>
#include <unistd.h>

#include "util/clock.h"

// A wheel's libcurl knows only where the machine that built it kept them. With none here, nothing is trusted.
static const char *systems_certificates(void) {
    static const char *const files[] = {"/etc/ssl/certs/ca-certificates.crt",                // Debian, Ubuntu, Arch
                                        "/etc/pki/tls/certs/ca-bundle.crt",                  // RHEL, Amazon Linux
                                        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora
                                        "/etc/ssl/ca-bundle.pem"};                           // SUSE
    for (size_t i = 0; i < COUNT(files); i++)
        if (access(files[i], R_OK) == 0) return files[i];
    return files[0];
}

static int keep_from_compilers(void *unused, curl_socket_t fd, curlsocktype purpose) {
    return fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

long milliseconds_left(const Exchange *exchange) {
    long left = (long)((exchange->deadline - monotonic_seconds()) * 1000);
    return left > 0 ? left : 0;
}

void set_transport_options(CURL *curl, const json_t *settings, const Exchange *exchange) {
    const char *certificates = get_string(settings, "certificates");
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificates ? certificates : systems_certificates());
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, milliseconds_left(exchange) + 1); // 0 would be no limit
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, keep_from_compilers);
}

static bool is_broken_connection(CURLcode code) {
    return code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
           code == CURLE_PARTIAL_FILE || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM ||
           code == CURLE_SSL_CONNECT_ERROR;
}

StoreOutcome transport_failure(CURLcode code, Exchange *exchange) {
    exchange->may_pass = is_broken_connection(code);
    set_problem(&exchange->problem, "%s",
                code == CURLE_OPERATION_TIMEDOUT   ? TOO_SLOW
                : code == CURLE_SSL_CACERT_BADFILE ? "no trusted certificates can be read: name them in SSL_CERT_FILE"
                                                   : curl_easy_strerror(code));
    return STORE_UNREACHABLE;
}
