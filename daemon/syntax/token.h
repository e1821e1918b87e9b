// C++ preprocessing tokens. They point into their input. ">>" is two tokens, so that angle brackets can be matched.
#pragma once

#include <stdint.h>

#include "daemon/support/text.h"
#include "daemon/syntax/reason.h"

typedef enum {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_LITERAL, // string or character
    TOKEN_PUNCTUATOR,
    // Whole directives that preprocessing leaves in its output:
    TOKEN_INCLUDE, // of an installed header; the text is the header's name
    TOKEN_DEFINE,  // or #undef; the text is the line
    TOKEN_PRAGMA,  // the text is the line
    TOKEN_GAP,     // stands for code that was taken out; it has no text
} TokenKind;

typedef enum {
    AFTER_SPACE = 1,
    STARTS_LINE = 2,
    NEVER_EXPANDS = 4,     // it was met inside its own macro's expansion
    RESCANNED = 8,         // a full preprocessor would have expanded it, were it an installed header's macro
    UNPRINTED = 16,        // shows what the real compiler will expand the tokens before it to
    AS_WRITTEN = 32,       // an argument of an installed macro, which the real compiler will expand
    SPACED_IN_SOURCE = 64, // AFTER_SPACE as it was before any expansion, which GCC goes back to after ", ##"
} TokenFlag;

typedef struct {
    const char *text, *file;
    uint32_t length, line;
    uint16_t column;
    uint8_t kind, flags;
    uint32_t gap_lines; // that a TOKEN_GAP's code spanned
} Token;

// The zeroed item after a list's last is its TOKEN_END.
typedef LIST(Token) Tokens;

typedef struct {
    Arena *arena;
    const char *at, *end, *line_start, *file;
    uint32_t line;
    bool on_new_line;
} Lexer;

// A NUL must follow the text. A byte order mark is skipped.
Lexer lexer_start(Arena *arena, Bytes text, const char *file);
Token lexer_next(Lexer *lexer);
Tokens tokenize(Arena *arena, Bytes text, const char *file);

static inline bool is(const Token *token, const char *text) {
    return token->length == strlen(text) && token->kind <= TOKEN_PUNCTUATOR &&
           !memcmp(token->text, text, token->length);
}

static inline bool is_any(const Token *token, const char *list) {
    return token->length && token->kind <= TOKEN_PUNCTUATOR && word_in_list(token->text, token->length, list);
}

static inline bool same_text(const Token *a, const Token *b) {
    return a->length == b->length && (!a->length || !memcmp(a->text, b->text, a->length));
}

static inline bool is_directive(const Token *token) { return token->kind >= TOKEN_INCLUDE; }
static inline bool is_opening(const Token *token) { return is(token, "(") || is(token, "[") || is(token, "{"); }
static inline bool is_closing(const Token *token) { return is(token, ")") || is(token, "]") || is(token, "}"); }

static inline Reason because_of(const Token *token, const char *why) { return (Reason){why, token->file, token->line}; }

// An #include that stands on the line of `place`.
Token include_at(const Token *place, const char *header);

char *token_string(Arena *arena, const Token *token);

// Whether `token` needs a space before it to be read back as it is.
bool needs_space(const Token *previous, const Token *token);

// The tokens from `begin` up to `end`, on one line, without directives.
char *spell(Arena *arena, const Token *begin, const Token *end);

// The name that a TOKEN_DEFINE is about.
char *defined_name(Arena *arena, const Token *directive);

// The bracket that closes `opening`, or the TOKEN_END.
const Token *closing_bracket(const Token *opening);

// The bracket, "<" included, that `closing` closes, no earlier than `first`; or NULL.
const Token *opening_bracket(const Token *closing, const Token *first);

// The ">" that closes the "<" at `opening`, or NULL if it can't be a template's bracket.
const Token *closing_angle(const Token *opening);
