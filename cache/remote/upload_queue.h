// Uploads in the background. One that fails is not tried again: `kjit cache push` makes up for it.
#pragma once

#include "cache/remote/lease.h"

// Uploads the blob in the file, unless `fd` is -1, and then ends the lease, unless it is NULL. Takes both.
void upload_later(Remote *remote, const Key *request, int fd, Lease *lease);

// Waits for the uploads that were asked for before this call. False when it is cancelled.
bool wait_for_uploads(Cancellation cancellation);

// How many uploads have failed since the last call, and why the latest did.
int take_upload_failures(Problem *problem);

// For a daemon that is leaving: waits a few seconds at most. False if uploads go on, which still use their cache.
bool finish_uploads(void);
