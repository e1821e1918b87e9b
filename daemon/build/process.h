// Running compilers and other programs.
#pragma once

#include "daemon/build/request.h"

#define OWN_PROGRAM "/proc/self/exe"

typedef struct {
    Strings arguments;  // the first is the program's path
    const char *folder; // default: the client's
    int megabytes;      // that it may need; 0 for a quick query, which skips the queue
    int lifeline;       // set by run_command: a descriptor that the process keeps
    Strings variables;  // NAME=VALUE, in place of the client's
    int output;         // a descriptor for standard output, or 0 to have it in the text
    bool keeps_locale;  // for messages that go to the user unread
} Command;

typedef struct {
    bool succeeded;
    const char *text; // standard output and error together
    int status;
} Output;

// Runs in the client's environment. Fails only when the program can't be run to its end.
bool run_command(Task *task, const Command *command, Output *output);

// Searches the client's PATH. NULL, with no failure, when there is no such program.
const char *find_program(Task *task, const char *name);
const char *find_program_on(Task *task, const char *search, const char *name); // `search` is a PATH, or NULL

// The client's environment, with these NAME=VALUE in place of its own.
Strings environment_with(Task *task, Strings overrides);

// The client's environment for one of our own processes, which must find the daemon's libraries too.
Strings own_environment(Task *task);

// Starts a process group with `channel` as its descriptor `channel_as`. Returns an errno.
int spawn_process(const Command *command, Strings environment, int channel, int channel_as, pid_t *pid);

// Kills the group and returns the leader's wait status.
int end_process(pid_t pid);

// For Patience: whether to stop waiting for a compiler. Sets the task's failure if so.
typedef struct {
    Task *task;
    double deadline;
    int seconds;
} Watch;
Watch watch_compiler(Task *task);
bool should_give_up(void *watch);
