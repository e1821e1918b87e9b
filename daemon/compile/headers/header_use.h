// How a source uses PyTorch's headers, as far as precompiling them is concerned.
#pragma once

#include "daemon/compile/headers/header_index.h"
#include "daemon/syntax/preprocess.h"

typedef struct {
    LIST(const Token *) includes; // of PyTorch's headers
    const char *preamble;         // the macro directives before them that they test
    LIST(const Token *) clashes;  // the others before them whose names are words of their code
    Reason reason;                // to reading them ahead of the source
    HeaderIndex index;            // if there are includes
} HeaderUse;

// Fails when there are includes and no index can be made.
bool study_header_use(Task *task, const Project *project, const HostFlags *flags, Tokens tokens, HeaderUse *out);

// A clash that would change what a lean build has of the headers.
Reason find_clash_in_excerpt(Arena *arena, const HeaderUse *use, const char *excerpt);

// Sets the preamble, the clashes and the reason again, by another index.
void weigh_macros(Arena *arena, const Project *project, Tokens tokens, HeaderUse *use);
