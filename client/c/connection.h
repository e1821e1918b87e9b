// Requests to the daemon.
#pragma once

#include "include/kjit.h"
#include "protocol/frame.h"

extern const Patience HOST_PATIENCE; // gives up when the host program is interrupted

// Adds the version and this process's context to the header. Starts the daemon unless the header has "start": false,
// and asks again if the daemon dies. With `kept`, hands over the connection, which the caller closes and frees.
kjit_status daemon_request(json_t *header, Bytes payload, Frame *reply, FrameReader **kept);

// Prints a reply's notices and output. Turns an error reply into a failure, and frees it.
kjit_status accept_reply(Frame *reply);

// Sets a member unless `text` is NULL.
kjit_status set_text(json_t *object, const char *name, const char *text);
kjit_status set_list(json_t *object, const char *name, const char *const *until_null);
