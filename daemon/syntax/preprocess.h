// Preprocesses the user's own files and leaves installed headers as includes.
//
// The output is meant for a real compiler. It keeps every #define, for installed headers and macros that look at them.
// Whatever a second preprocessing could change, or this one can't know, is refused with a reason.
#pragma once

#include "daemon/syntax/token.h"

typedef enum { MACRO_UNDEFINED, MACRO_DEFINED, MACRO_UNKNOWN } MacroState;

// What installed headers may do with a name, in any of their branches.
typedef enum { USE_DEFINES = 1, USE_UNDEFINES = 2, USE_TESTS = 4, USE_QUOTES_ARGUMENTS = 8 } MacroUse;

// Knows the compiler and the installed headers. Its answers are for the directives that it has been told of so far.
typedef struct Installed {
    // Is told of each directive that goes into the output. Returns why preprocessing can't go on, or NULL.
    Reason (*note)(struct Installed *self, const Token *directive);
    // The definition is the text that follows "#define ".
    MacroState (*macro)(struct Installed *self, const char *name, const char **definition);
    unsigned (*uses)(struct Installed *self, const Token *name);
    bool (*has_header)(struct Installed *self, const char *name);
    // Every text that follows "#define " for the name, in any branch of the headers. It asks no compiler.
    Strings (*definitions)(struct Installed *self, const char *name);
} Installed;

typedef struct {
    const char *name;   // as diagnostics and __FILE__ give it
    const char *folder; // where its quoted includes are looked for first
    Bytes text;
    // These are searched in this order. A header that is found in the second, or in none, is an installed one.
    Strings include_dirs, installed_dirs, late_dirs;
    const char *predefined;   // directives that are obeyed and left out of the output
    const char *foreseen;     // the same, for installed macros that code must show expanded; conditions don't see them
    const char *command_line; // directives that are obeyed and kept
    const char *preamble;     // includes that come before the text
    bool is_strict;           // -std=c++17 rather than gnu++17
    json_t *inputs;           // receives the files read and looked for, if not NULL
    Strings *included;        // receives the user's headers that are included, if not NULL
    Installed *installed;     // NULL asks for a best effort, in which installed headers define nothing
    // If not NULL, it is called once the text has turned out to be large, and may wait. False ends the preprocessing.
    bool (*make_room)(void *context);
    void *context;
} PreprocessRequest;

Reason preprocess(Arena *arena, const PreprocessRequest *request, Tokens *out);

// Turns -DNAME[=VALUE] and -UNAME flags into directives, and passes over other flags.
char *directives_for_flags(Arena *arena, Strings flags);
