// State shared by the preprocessor's parts: directives (preprocess.c), macros (macro.c), conditions (condition.c) and
// what is left for the real compiler to expand (handover.c, separators.c).
//
// Tokens are read from a stack of contexts: files, macro expansions and barriers. A macro is disabled while its
// expansion is on the stack. A barrier holds tokens that are expanded on their own, and reading stops at its end.
#pragma once

#include <setjmp.h>

#include "daemon/support/table.h"
#include "daemon/syntax/preprocess.h"

enum { MAX_NESTING = 200, MAX_TOKEN_STEPS = 4000000, STEPS_OF_LARGE_TEXT = 200000 };

typedef struct {
    Token name;
    Tokens parameters, body;
    bool undefined, takes_arguments, variadic, disabled, kept_in_output, is_foreseen;
} Macro;

typedef enum { CONTEXT_FILE, CONTEXT_MACRO, CONTEXT_BARRIER } ContextKind;

typedef struct {
    ContextKind kind;
    const Token *next;
    Macro *macro;
    const char *folder;     // of a file
    size_t open_conditions; // when the file began
} Context;

typedef struct {
    bool taken, seen_else;
} Condition;

typedef struct {
    Arena *arena;
    const PreprocessRequest *request;
    Tokens out;
    LIST(Context) contexts;
    LIST(Condition) conditions;
    Table macros, included_once, once_texts, files;
    Tokens as_written;     // the latest run of such tokens in the output
    Token place;           // the latest token read from a file
    uint8_t pending_space; // left by the end of an expansion, for the next token
    size_t steps;
    int nesting, collecting_arguments;
    bool in_condition, keeps_directives, is_foreseeing;
    jmp_buf escape;
    Reason reason;
} Preprocessor;

_Noreturn void refuse(Preprocessor *pp, const char *format, ...) PRINTF_LIKE(2);
void count_steps(Preprocessor *pp, size_t steps);

// preprocess.c
Token read_token(Preprocessor *pp); // obeys directives; expands nothing
const Token *peek_token(Preprocessor *pp);
bool header_exists(Preprocessor *pp, Tokens operand);

// macro.c
Macro *parse_macro(Preprocessor *pp, const Token *begin, const Token *end);
Macro *find_macro(Preprocessor *pp, const Token *name);      // in a condition, installed headers' macros too
Macro *own_macro(const Preprocessor *pp, const Token *name); // one that is defined now, and not by an installed header
Token read_expanded(Preprocessor *pp);
Tokens expand_alone(Preprocessor *pp, Tokens tokens);
Tokens read_parenthesized(Preprocessor *pp);

// handover.c
void protect_arguments(Preprocessor *pp, const Token *name);
void emit_token(Preprocessor *pp, Token token); // a TOKEN_END ends the output

// separators.c
void check_arguments(Preprocessor *pp, const Macro *macro, Tokens call); // the tokens from "(" to ")"
void check_installed_call(Preprocessor *pp, const Token *name);          // which was the last token read
void check_is_no_call(Preprocessor *pp, const Token *name);              // likewise, and no "(" follows it

// condition.c
bool is_defined(Preprocessor *pp, const Token *name);
bool evaluate_condition(Preprocessor *pp, Tokens expression);
