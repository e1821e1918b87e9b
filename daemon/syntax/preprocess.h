// Preprocesses the user's own files and leaves installed headers as includes.
//
// The output is meant for a real compiler. It keeps every #define, for installed headers and macros that look at them.
// Whatever a second preprocessing could change, or this one can't know, is refused with a reason.
#pragma once

#include "daemon/syntax/token.h"

typedef enum { MACRO_UNDEFINED, MACRO_DEFINED, MACRO_UNKNOWN } MacroState;

// What the installed headers in `so_far`, and the compiler itself, provide.
typedef struct Installed {
    // The definition is the text that follows "#define ".
    MacroState (*macro)(struct Installed *self, const char *name, Tokens so_far, const char **definition);
    bool (*has_header)(struct Installed *self, const char *name);
} Installed;

typedef struct {
    const char *name;   // as diagnostics and __FILE__ give it
    const char *folder; // where its quoted includes are looked for first
    Bytes text;
    Strings include_dirs;
    const char *predefined;   // directives that are obeyed and left out of the output
    const char *command_line; // directives that are obeyed and kept
    const char *preamble;     // includes that come before the text
    json_t *inputs;           // receives the files read and looked for, if not NULL
    Installed *installed;     // NULL asks for a best effort, in which installed headers define nothing
} PreprocessRequest;

typedef struct {
    const char *why; // NULL when there is no reason
    const char *file;
    uint32_t line;
} Reason;

Reason preprocess(Arena *arena, const PreprocessRequest *request, Tokens *out);

// Turns -DNAME[=VALUE] and -UNAME flags into directives, and passes over other flags.
char *directives_for_flags(Arena *arena, Strings flags);
