// Every kind of store connects through libcurl, which resolves names, keeps time and checks certificates.
#pragma once

#include <curl/curl.h>

#include "cache/remote/store_kind.h"

// For the next curl_easy_perform. `settings` may name a file of "certificates".
void set_transport_options(CURL *curl, const json_t *settings, const Exchange *exchange);

// Says in the exchange what a failure of libcurl means, and gives STORE_UNREACHABLE.
StoreOutcome transport_failure(CURLcode code, Exchange *exchange);

long milliseconds_left(const Exchange *exchange);
