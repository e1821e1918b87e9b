// A command is a row of data: its name, help, options and handler. main.c lists the rows.
#pragma once

#include "include/kjit.h"
#include "util/json.h"
#include "util/strings.h"

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name;
    char letter;       // or 0
    const char *value; // what the help calls its value; NULL for a switch
    const char *help;
    bool repeats; // its values gather in a list
} Option;

typedef struct {
    json_t *options; // by name: a string, a list of them, or true for a switch
    char **operands; // ends in NULL
    char **flags;    // what follows "--"; ends in NULL
    bool json;
    const struct Command *root;
} Invocation;

typedef struct Command {
    const char *name;
    const char *operands; // as the help shows them
    const char *summary;
    int (*run)(const Invocation *call); // returns the exit status
    int least, most;                    // operands; a `most` of -1 is no limit
    const Option *options;              // ends in an empty row
    bool takes_flags;                   // after "--"
    bool is_verbatim;                   // every word is an operand, options too
    const struct Command *subcommands;  // ends in an empty row
} Command;

// --json, then --help.
extern const Option COMMON_OPTIONS[];

// Finds the command that the words name, reads its options and runs it.
int run_command_line(const Command *root, int argc, char **argv);
