// The calling thread's latest failure, and the hooks into the host program.
#pragma once

#include "include/kjit.h"
#include "util/json.h"
#include "util/strings.h"

void record_failure(const char *format, ...) PRINTF_LIKE(1);
static inline kjit_status failed_with(kjit_status status) { return status; }

// Gives `status`. The arguments may include the message that this one replaces.
#define fail(status, ...) (record_failure(__VA_ARGS__), failed_with(status))
static inline kjit_status fail_no_memory(void) { return fail(KJIT_ERROR_SYSTEM, "out of memory"); }

// From and to the "error" member of a reply.
kjit_status fail_as_replied(const json_t *error);
json_t *error_reply(kjit_status status, const char *message, const char *log);

bool host_may_interrupt(void);
bool host_interrupted(void);
void host_print(const char *text, bool is_notice);
bool host_show_progress(const char *bar);

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        kjit_status tried_ = (call);                                                                                   \
        if (tried_) return tried_;                                                                                     \
    } while (0)
