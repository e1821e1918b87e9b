// Putting one entry in a store: its blob first, and then its place in the request's list.
#pragma once

#include "cache/remote/remote.h"

typedef enum { UPLOAD_DONE, UPLOAD_NEEDLESS, UPLOAD_TOO_LARGE, UPLOAD_FAILED } UploadOutcome;

// `fd` is a file that holds a blob. Sets the problem of UPLOAD_FAILED.
UploadOutcome upload(Remote *remote, const Key *request, int fd, Problem *problem);

// Leaves it out if the store has it from this signer or a trusted one.
UploadOutcome upload_if_missing(Remote *remote, const Key *request, int fd, Problem *problem);
