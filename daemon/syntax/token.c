#include "daemon/syntax/token.h"

#include <ctype.h>

static bool is_name_character(char c) { return isalnum((unsigned char)c) || c == '_' || c == '$' || (c & 0x80); }

// Length of the backslash and line end at `at`, or 0.
static size_t splice_length(const char *at) {
    if (*at != '\\') return 0;
    size_t length = 1 + strspn(at + 1, " \t\r");
    return at[length] == '\n' ? length + 1 : 0;
}

static void advance_to(Lexer *lexer, const char *to) {
    for (; lexer->at < to; lexer->at++) {
        if (*lexer->at != '\n') continue;
        lexer->line++;
        lexer->line_start = lexer->at + 1;
    }
}

static const char *after(const Lexer *lexer, const char *from, const char *mark, size_t length) {
    const char *found = memmem(from, (size_t)(lexer->end - from), mark, length);
    return found ? found + length : lexer->end;
}

// Returns whether there was any.
static bool skip_space(Lexer *lexer) {
    for (bool space = false;;) {
        const char *at = lexer->at;
        size_t splice = splice_length(at);
        if (at == lexer->end) return space;
        if (splice) {
            at += splice;
        } else if (isspace((unsigned char)*at) || !*at) {
            lexer->on_new_line |= *at++ == '\n';
        } else if (at[0] == '/' && at[1] == '*') {
            at = after(lexer, at + 2, "*/", 2);
        } else if (at[0] == '/' && at[1] == '/') {
            while (at < lexer->end && *at != '\n') at += splice_length(at) ? splice_length(at) : 1;
        } else {
            return space;
        }
        space |= !splice;
        advance_to(lexer, at);
    }
}

static const char *end_of_name(const char *at) {
    for (;; at++) {
        size_t splice = splice_length(at);
        if (splice && is_name_character(at[splice])) at += splice;
        if (!is_name_character(*at)) return at;
    }
}

static const char *end_of_number(const char *at) {
    for (at++;; at++) {
        bool sign = (*at == '+' || *at == '-') && strchr("eEpP", at[-1]);
        if (!sign && !is_name_character(*at) && *at != '.' && !(*at == '\'' && is_name_character(at[1]))) return at;
    }
}

// NULL when the line ends first.
static const char *end_of_quoted(const Lexer *lexer, const char *quote) {
    for (const char *at = quote + 1; at < lexer->end && *at != '\n'; at++) {
        if (*at == *quote) return at[1] == '_' ? end_of_name(at + 1) : at + 1;
        if (*at == '\\') at += splice_length(at) ? splice_length(at) - 1 : 1;
    }
    return NULL;
}

static const char *end_of_raw_string(const Lexer *lexer, const char *quote) {
    char closing[20] = ")";
    size_t length = strcspn(quote + 1, "( \n\"");
    if (length > 16 || quote[1 + length] != '(') return NULL;
    memcpy(closing + 1, quote + 1, length);
    closing[length + 1] = '"';
    return after(lexer, quote + 1 + length, closing, length + 2);
}

static size_t punctuator_length(const char *at) {
    if (!at[1] || !strchr("<=>.:+-&|#*", at[1])) return 1;
    if (at[2] && word_in_list(at, 3, "<<= ... ->* <=>")) return 3;
    return word_in_list(at, 2, ":: -> ++ -- << <= >= == != && || += -= *= /= %= &= |= ^= ## .*") ? 2 : 1;
}

static void remove_splices(Arena *arena, Token *token) {
    char *copy = arena_alloc(arena, token->length + 1), *out = copy;
    for (const char *at = token->text; at < token->text + token->length;) {
        if (splice_length(at))
            at += splice_length(at);
        else
            *out++ = *at++;
    }
    token->text = copy;
    token->length = (uint32_t)(out - copy);
}

Lexer lexer_start(Arena *arena, Bytes text, const char *file) {
    const char *start = text.data + byte_order_mark(text.data, text.size);
    return (Lexer){arena, start, text.data + text.size, start, file, 1, true};
}

Token lexer_next(Lexer *lexer) {
    bool space = skip_space(lexer), raw = false;
    const char *at = lexer->at, *end = NULL;
    if (at == lexer->end) return (Token){.text = "", .file = lexer->file, .line = lexer->line, .flags = STARTS_LINE};
    ptrdiff_t column = at - lexer->line_start;
    Token token = {at,
                   lexer->file,
                   0,
                   lexer->line,
                   column < 1000 ? (uint16_t)column : 0,
                   TOKEN_LITERAL,
                   (uint8_t)((space ? AFTER_SPACE | SPACED_IN_SOURCE : 0) | (lexer->on_new_line ? STARTS_LINE : 0))};
    if (isdigit((unsigned char)*at) || (*at == '.' && isdigit((unsigned char)at[1]))) {
        token.kind = TOKEN_NUMBER;
        end = end_of_number(at);
    } else if (is_name_character(*at)) {
        const char *next = end_of_name(at);
        size_t length = (size_t)(next - at);
        raw = *next == '"' && word_in_list(at, length, "R LR uR UR u8R");
        if (raw)
            end = end_of_raw_string(lexer, next);
        else if ((*next == '"' || *next == '\'') && word_in_list(at, length, "L u U u8"))
            end = end_of_quoted(lexer, next);
        if (!end) token.kind = TOKEN_NAME, end = next;
    } else if (*at == '"' || *at == '\'') {
        end = end_of_quoted(lexer, at);
    }
    if (!end) token.kind = TOKEN_PUNCTUATOR, end = at + punctuator_length(at);
    token.length = (uint32_t)(end - at);
    advance_to(lexer, end);
    if (lexer->line != token.line && !raw) remove_splices(lexer->arena, &token);
    lexer->on_new_line = false;
    return token;
}

Tokens tokenize(Arena *arena, Bytes text, const char *file) {
    Lexer lexer = lexer_start(arena, text, file);
    Tokens tokens = {.items = NEW(arena, Token)};
    for (Token token; (token = lexer_next(&lexer)).kind;) PUSH(arena, &tokens, token);
    return tokens;
}

Token include_at(const Token *place, const char *header) {
    return (Token){.text = header,
                   .length = (uint32_t)strlen(header),
                   .file = place->file,
                   .line = place->line,
                   .kind = TOKEN_INCLUDE};
}

char *token_string(Arena *arena, const Token *token) { return arena_copy(arena, token->text, token->length); }

bool needs_space(const Token *previous, const Token *token) {
    if (token->flags & (AFTER_SPACE | STARTS_LINE)) return true;
    if (!previous->length || previous->text + previous->length == token->text) return false;
    char last = previous->text[previous->length - 1], first = token->text[0];
    if (previous->kind == TOKEN_PUNCTUATOR && token->kind == TOKEN_PUNCTUATOR)
        return !strchr("()[]{},;", last) && !strchr("()[]{},;", first);
    if (previous->kind == TOKEN_NUMBER && (first == '.' || (strchr("+-", first) && strchr("eEpP", last)))) return true;
    if (last == '.') return token->kind != TOKEN_NAME || previous->kind == TOKEN_NUMBER;
    return previous->kind != TOKEN_PUNCTUATOR && token->kind != TOKEN_PUNCTUATOR;
}

char *spell(Arena *arena, const Token *begin, const Token *end) {
    Text text = text_new(arena);
    for (const Token *token = begin, *previous = NULL; token < end; token++) {
        if (is_directive(token) || (token->flags & UNPRINTED)) continue;
        if (previous && needs_space(previous, token)) text_add(&text, " ");
        text_add_bytes(&text, token->text, token->length);
        previous = token;
    }
    return text.data;
}

char *defined_name(Arena *arena, const Token *directive) {
    const char *name = strchr(directive->text, ' ') + 1;
    return arena_copy(arena, name, (size_t)(end_of_name(name) - name));
}

const Token *closing_bracket(const Token *opening) {
    size_t depth = 0;
    for (const Token *token = opening;; token++) {
        if (!token->kind) return token;
        if (token->kind != TOKEN_PUNCTUATOR) continue;
        if (is_opening(token))
            depth++;
        else if (is_closing(token) && --depth == 0)
            return token;
    }
}

const Token *opening_bracket(const Token *closing, const Token *first) {
    bool angled = is(closing, ">");
    size_t round = 0, angles = 0;
    for (const Token *token = closing + 1; token-- > first;) {
        if (!round && (is(token, ";") || is_opening(token))) return NULL;
        round += is_closing(token) - is_opening(token);
        if (!round) angles += is(token, ">") - is(token, "<");
        if (!round && !(angled && angles)) return token;
    }
    return NULL;
}

const Token *closing_angle(const Token *opening) {
    enum { LONGEST = 4000 }; // keeps a long run of comparisons from costing quadratic time
    size_t depth = 1;
    for (const Token *token = opening + 1; token->kind && token - opening < LONGEST; token++) {
        if (is(token, ";") || is_closing(token)) return NULL;
        if (is_opening(token))
            token = closing_bracket(token);
        else if (is(token, "<") && (token[-1].kind == TOKEN_NAME))
            depth++;
        else if (is(token, ">") && --depth == 0)
            return token;
        if (!token->kind) return NULL;
    }
    return NULL;
}
