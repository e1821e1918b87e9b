// Amazon's Signature Version 4. libcurl has it too, but before 7.86 it signs neither a port nor a session token.
#pragma once

#include "util/files.h"
#include "util/json.h"

// A new array of the header lines that sign a request whose URL has no query, or NULL. `signer` holds "id", "secret",
// "region" and perhaps "token".
json_t *sign_for_s3(const json_t *signer, const char *method, const char *url, Bytes body);
