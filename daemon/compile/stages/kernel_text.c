#include "daemon/compile/stages/kernel_text.h"

#include <stddef.h>
#include <stdlib.h>

#include "daemon/support/table.h"
#include "daemon/syntax/token.h"

static const char *const PLACE_BUILTINS[] = {"__builtin_LINE", "__builtin_COLUMN", "__builtin_FILE",
                                             "__builtin_source_location"};

// How far the reader has got in its two streams.
typedef struct {
    size_t token, place;
} Position;

// What a digest may leave out: a kernel's body, or what only the host compiler heeds. That is a plain function's body,
// and where that function or a plain declaration stands.
typedef struct {
    Position start, end;
    bool is_kernel;
    Token name;
} Omission;

typedef struct {
    uint64_t file; // a hash of its name
    uint32_t line, column;
} Place;

// What has been read of a declaration at namespace scope.
typedef struct {
    Token name; // the word before its first parenthesis
    bool is_scope, is_template, is_kernel, is_device, is_friend;
    bool is_kept;     // whatever it is, it is no plain function
    bool is_constant; // if it is no function, device code may read it
    Position start;
} Head;

typedef struct {
    Arena *arena;
    Bytes text;
    Lexer lexer;
    Token token, previous, next;
    Place place, next_place;
    uint32_t line_shift; // from the lexer's lines to those of the markers
    bool has_lines;
    Text tokens, places; // as they are hashed
    LIST(Omission) omissions;
    Table device_names;
} Reader;

static bool is_mark(const Token *token, char mark) { return token->length == 1 && *token->text == mark; }

// # 12 "a.h" 1 3   says where the next line is from. Any other directive is a token, whole.
static Token next_token(Reader *reader) {
    for (;;) {
        Token token = lexer_next(&reader->lexer);
        reader->next_place.line = token.line + reader->line_shift;
        reader->next_place.column = token.column;
        if (!is_mark(&token, '#') || !(token.flags & STARTS_LINE)) return token;
        reader->lexer.at = strchrnul(token.text, '\n');
        char *rest;
        unsigned long line = strtoul(token.text + 1, &rest, 10);
        const char *quote = memrchr(token.text, '"', (size_t)(reader->lexer.at - token.text));
        if (rest == token.text + 1)
            return (Token){
                .text = token.text, .length = (uint32_t)(reader->lexer.at - token.text), .kind = TOKEN_PRAGMA};
        reader->line_shift = (uint32_t)line - token.line - 1;
        if (quote) reader->next_place.file = XXH3_64bits(rest, (size_t)(quote - rest));
    }
}

static void advance(Reader *reader) {
    Token token = reader->next;
    reader->previous = reader->token;
    reader->token = token;
    reader->place = reader->next_place;
    if (reader->has_lines) text_add_bytes(&reader->places, (const char *)&reader->place, sizeof reader->place);
    reader->next = next_token(reader);
    // The lexer makes two tokens of ">>", which "> >" must not equal.
    bool is_joined = is_mark(&token, '>') && !(reader->next.flags & AFTER_SPACE);
    text_add_bytes(&reader->tokens, token.text, token.length);
    text_add_bytes(&reader->tokens, "", !is_joined);
}

static bool opens(const Token *token) { return token->length == 1 && strchr("([{", *token->text); }
static bool closes(const Token *token) { return token->length == 1 && strchr(")]}", *token->text); }

// From __attribute__ to its last parenthesis.
static void read_attribute(Reader *reader, Head *head) {
    int depth = 0;
    do {
        advance(reader);
        depth += opens(&reader->token) - closes(&reader->token);
        head->is_kernel |= is(&reader->token, "global");
        head->is_device |= is_any(&reader->token, "device __device__");
    } while (depth > 0 && reader->token.kind != TOKEN_END);
}

static void note_device_name(Reader *reader, const Token *name) {
    if (name->length) table_put(reader->arena, &reader->device_names, name->text, name->length, name->text);
}

// From a bracket to its partner. Returns whether anything in between is marked for the device.
static bool skip_brackets(Reader *reader) {
    bool has_device_code = false;
    Head member = {0};
    for (int depth = 1; depth > 0 && reader->token.kind != TOKEN_END;) {
        advance(reader);
        const Token *token = &reader->token;
        if (token->kind == TOKEN_PUNCTUATOR) {
            if (member.is_friend && is_mark(token, '(')) note_device_name(reader, &reader->previous);
            depth += opens(token) - closes(token);
            if (is_mark(token, ';')) member = (Head){0};
        } else if (is(token, "__attribute__")) {
            read_attribute(reader, &member);
            has_device_code |= member.is_device || member.is_kernel;
        } else {
            member.is_friend |= is(token, "friend");
        }
    }
    return has_device_code;
}

// As in `enable_if_t<T{}> f()`, or `A() : x{1} {}`.
static bool continues_declaration(const Token *next) {
    if (next->kind != TOKEN_PUNCTUATOR) return is_any(next, "and or");
    return !is_any(next, "; } :: ~") && !starts_with(next->text, "[[");
}

static Position position_of(const Reader *reader) { return (Position){reader->tokens.size, reader->places.size}; }

static void add_between(KeyBuilder *key, const Reader *reader, Position start, Position end) {
    key_add_bytes(key, reader->tokens.data + start.token, end.token - start.token);
    key_add_bytes(key, reader->places.data + start.place, end.place - start.place);
}

// Returns whether the declaration has ended.
static bool read_block(Reader *reader, Head *head, KernelText *out) {
    KernelBody kernel = {.start = (size_t)(reader->token.text - reader->text.data), .is_template = head->is_template};
    if (head->is_kernel) kernel.place = key_of(&reader->place, offsetof(Place, column));
    Omission body = {.start = position_of(reader), .is_kernel = head->is_kernel};
    bool follows_parameters = is_mark(&reader->previous, ')') || is(&reader->previous, "noexcept");
    bool has_device_code = skip_brackets(reader);
    body.end = position_of(reader);
    if (continues_declaration(&reader->next) || reader->token.kind == TOKEN_END) {
        head->is_kept = true;
        return false;
    }
    if (head->is_kernel) {
        kernel.end = (size_t)(reader->token.text + 1 - reader->text.data);
        KeyBuilder key;
        key_start(&key, "body");
        add_between(&key, reader, body.start, body.end);
        kernel.digest = key_finish(&key);
        PUSH(reader->arena, &out->kernels, kernel);
        PUSH(reader->arena, &reader->omissions, body);
    } else if (follows_parameters && head->name.length && !head->is_kept && !head->is_device && !has_device_code &&
               !is_mark(&reader->next, ';')) {
        body.name = head->name;
        body.start.place = head->start.place;
        PUSH(reader->arena, &reader->omissions, body);
    }
    return true;
}

// Device code can evaluate a constexpr function, and learn a deduced return type. A member or a specialisation may have
// been declared __device__ elsewhere, under a name that is not looked for.
static void read_word(Reader *reader, Head *head) {
    const Token *token = &reader->token, *previous = &reader->previous;
    bool is_parameter = is_mark(previous, '<') || is_mark(previous, ',');
    if (is(token, "__attribute__")) read_attribute(reader, head);
    head->is_constant |= is_any(token, "const typedef");
    if (is(token, "namespace") && !is(previous, "using")) head->is_scope = true;
    if (is_any(token, "constexpr consteval auto operator requires concept struct union enum") ||
        (is(token, "class") && !is_parameter))
        head->is_kept = true;
}

static void read_parentheses(Reader *reader, Head *head, bool is_qualified) {
    const Token *name = &reader->previous;
    if (head->is_device) note_device_name(reader, name);
    if (!head->name.length && !is_any(name, "decltype __typeof__ alignas noexcept sizeof")) {
        head->name = *name;
        head->is_kept |= name->kind != TOKEN_NAME || is_qualified;
    }
    head->is_kept |= skip_brackets(reader);
}

// The last mark of `struct A {};` or of a namespace counts as one too.
static void end_plain_declaration(Reader *reader, const Head *head) {
    if (head->is_kept || head->is_constant || head->is_device || head->is_kernel) return;
    Position end = position_of(reader);
    PUSH(reader->arena, &reader->omissions,
         (Omission){.start = {end.token, head->start.place}, .end = end, .name = head->name});
}

static void read_declarations(Reader *reader, KernelText *out) {
    Head head = {0};
    for (bool is_qualified = false; reader->next.kind != TOKEN_END;) {
        bool follows_qualified_name = is_qualified;
        advance(reader);
        const Token *token = &reader->token;
        is_qualified = is(&reader->previous, "::");
        bool is_last_mark = is_mark(token, ';') || is_mark(token, '}'), has_ended = is_last_mark;
        if (token->kind == TOKEN_NAME) {
            read_word(reader, &head);
        } else if (is_mark(token, '{')) {
            head.is_scope |= reader->previous.kind == TOKEN_LITERAL;
            has_ended = head.is_scope || read_block(reader, &head, out);
        } else if (is_mark(token, '(')) {
            read_parentheses(reader, &head, follows_qualified_name);
        } else if (is_mark(token, '<') && is(&reader->previous, "template")) {
            head.is_template = !is_mark(&reader->next, '>');
            head.is_kept |= !head.is_template;
        } else {
            head.is_kept |= is_mark(token, '=');
        }
        if (!has_ended) continue;
        if (head.is_device) note_device_name(reader, &head.name);
        if (reader->has_lines && (is_last_mark || head.is_scope)) end_plain_declaration(reader, &head);
        head = (Head){.start = position_of(reader)};
    }
}

// A function is the device's too if any declaration of its name is.
static Key digest_of(const Reader *reader, bool keeps_host_bodies) {
    KeyBuilder key;
    key_start(&key, "text");
    Position at = {0};
    EACH(omission, reader->omissions) {
        const Token *name = &omission->name;
        bool is_devices = name->length && table_find(&reader->device_names, name->text, name->length);
        if (!omission->is_kernel && (keeps_host_bodies || is_devices)) continue;
        add_between(&key, reader, at, omission->start);
        at = omission->end;
    }
    add_between(&key, reader, at, position_of(reader));
    return key_finish(&key);
}

KernelText read_kernel_text(Arena *arena, Bytes text, bool has_line_info) {
    Arena own = {0};
    Reader reader = {.arena = &own,
                     .text = text,
                     .lexer = lexer_start(&own, text, ""),
                     .has_lines = has_line_info,
                     .tokens = text_new(&own),
                     .places = text_new(&own)};
    for (size_t i = 0; i < COUNT(PLACE_BUILTINS); i++)
        reader.has_lines |= memmem(text.data, text.size, PLACE_BUILTINS[i], strlen(PLACE_BUILTINS[i])) != NULL;
    reader.next = next_token(&reader);
    KernelText found = {0};
    read_declarations(&reader, &found);
    KernelText out = {.host_digest = digest_of(&reader, true), .device_digest = digest_of(&reader, false)};
    EACH(kernel, found.kernels) PUSH(arena, &out.kernels, *kernel);
    arena_free(&own);
    return out;
}
