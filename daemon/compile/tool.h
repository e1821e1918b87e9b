// Runs one of a compilation's programs as the user's shell would: in their locale, and with its two streams apart.
#pragma once

#include "daemon/build/process.h"
#include "daemon/compile/compilation.h"

enum { MOST_MESSAGE_BYTES = 1 << 20 };

Outcome new_outcome(Arena *arena);

// Appends all of the file that a program had as one of its streams.
void add_written(Text *text, int fd);

// Fails only when the program can't be run to its end.
bool run_tool(Task *task, Command command, Outcome *out);

// Appends the messages, and takes the status. False if that is a failure.
bool add_outcome(Task *task, Outcome *whole, const Outcome *part);

// To and from an entry's metadata.
void store_messages(json_t *meta, const Outcome *outcome);
Outcome stored_messages(Arena *arena, const json_t *meta);
