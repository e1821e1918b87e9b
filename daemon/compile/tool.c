#include "daemon/compile/tool.h"

#include <errno.h>
#include <unistd.h>

Outcome new_outcome(Arena *arena) { return (Outcome){.out = text_new(arena), .errors = text_new(arena)}; }

static bool add_chunk(void *text, const char *data, size_t size) {
    text_add_bytes(text, data, size);
    return true;
}

void add_written(Text *text, int fd) {
    off_t size = lseek(fd, 0, SEEK_END);
    if (size > 0) for_each_chunk((Slice){.fd = fd, .size = (size_t)size}, add_chunk, text);
}

bool run_tool(Task *task, Command command, Outcome *out) {
    *out = new_outcome(task->arena);
    command.keeps_locale = true;
    command.output = memory_file("kjit-output", "", 0);
    if (command.output < 0) return task_fail(task, KJIT_ERROR_SYSTEM, "can't hold its output: %s", strerror(errno));
    log_command(task, command.arguments);
    Output output;
    bool has_run = run_command(task, &command, &output);
    add_written(&out->out, command.output);
    close(command.output);
    if (!has_run) return false;
    text_add(&out->errors, output.text);
    out->status = output.status;
    return out->out.size + out->errors.size <= MOST_MESSAGE_BYTES || decline(task, "its messages are too long to keep");
}

// The failure is not KJIT_ERROR_COMPILE, so a request that waits for this step runs the compiler for its own outcome.
bool add_outcome(Task *task, Outcome *whole, const Outcome *part) {
    text_add(&whole->out, part->out.data);
    text_add(&whole->errors, part->errors.data);
    whole->status = part->status;
    return !part->status || task_fail(task, KJIT_ERROR_REQUEST, "the compiler failed");
}

void store_messages(json_t *meta, const Outcome *outcome) {
    json_object_set_new(meta, "stdout", json_lossy_string(outcome->out.data, outcome->out.size));
    json_object_set_new(meta, "log", json_lossy_string(outcome->errors.data, outcome->errors.size));
}

Outcome stored_messages(Arena *arena, const json_t *meta) {
    Outcome outcome = new_outcome(arena);
    text_add(&outcome.out, get_string_or(meta, "stdout", ""));
    text_add(&outcome.errors, get_string_or(meta, "log", ""));
    return outcome;
}
