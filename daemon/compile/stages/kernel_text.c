#include "daemon/compile/stages/kernel_text.h"

#include <stdlib.h>

#include "daemon/support/table.h"
#include "daemon/syntax/token.h"

static const char *const PLACE_BUILTINS[] = {"__builtin_LINE", "__builtin_COLUMN", "__builtin_FILE",
                                             "__builtin_source_location"};

// A range of the reader's tokens.
typedef struct {
    size_t start, end;
    Token name; // of a host function; none for a kernel
} Body;

// What has been read of a declaration at namespace scope.
typedef struct {
    Token name; // the word before its first parenthesis
    bool is_scope, is_template, is_kernel, is_device, is_friend;
    bool is_kept; // whatever it is, it is no plain function
} Head;

typedef struct {
    Arena *arena;
    Bytes text;
    Lexer lexer;
    Token token, previous, next;
    Token file, next_file; // of the latest line marker
    uint32_t line_shift, line, next_line;
    bool has_lines;
    Text tokens; // as they are hashed
    LIST(Body) bodies;
    Table device_names;
} Reader;

static bool is_mark(const Token *token, char mark) { return token->length == 1 && *token->text == mark; }

// # 12 "a.h" 1 3   says where the next line is from. Any other directive is a token, whole.
static Token next_token(Reader *reader) {
    for (;;) {
        Token token = lexer_next(&reader->lexer);
        reader->next_line = token.line + reader->line_shift;
        if (!is_mark(&token, '#') || !(token.flags & STARTS_LINE)) return token;
        reader->lexer.at = strchrnul(token.text, '\n');
        char *rest;
        unsigned long line = strtoul(token.text + 1, &rest, 10);
        const char *quote = memrchr(token.text, '"', (size_t)(reader->lexer.at - token.text));
        if (rest == token.text + 1)
            return (Token){
                .text = token.text, .length = (uint32_t)(reader->lexer.at - token.text), .kind = TOKEN_PRAGMA};
        reader->line_shift = (uint32_t)line - token.line - 1;
        if (quote) reader->next_file = (Token){.text = rest, .length = (uint32_t)(quote - rest)};
    }
}

static void advance(Reader *reader) {
    Token token = reader->next;
    if (reader->has_lines) {
        if (reader->file.text != reader->next_file.text)
            text_add_bytes(&reader->tokens, reader->next_file.text, reader->next_file.length);
        uint32_t place[] = {reader->next_line, token.column};
        text_add_bytes(&reader->tokens, (const char *)place, sizeof place);
    }
    reader->previous = reader->token;
    reader->token = token;
    reader->file = reader->next_file;
    reader->line = reader->next_line;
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

static Key place_of(const Reader *reader) {
    KeyBuilder key;
    key_start(&key, "place");
    key_add_bytes(&key, reader->file.text, reader->file.length);
    key_add_number(&key, reader->line);
    return key_finish(&key);
}

// Returns whether the declaration has ended.
static bool read_block(Reader *reader, Head *head, KernelText *out) {
    KernelBody kernel = {.start = (size_t)(reader->token.text - reader->text.data), .is_template = head->is_template};
    if (head->is_kernel) kernel.place = place_of(reader);
    Body body = {.start = reader->tokens.size};
    bool follows_parameters = is_mark(&reader->previous, ')') || is(&reader->previous, "noexcept");
    bool has_device_code = skip_brackets(reader);
    body.end = reader->tokens.size;
    if (continues_declaration(&reader->next) || reader->token.kind == TOKEN_END) {
        head->is_kept = true;
        return false;
    }
    if (head->is_kernel) {
        kernel.end = (size_t)(reader->token.text + 1 - reader->text.data);
        kernel.digest = key_of(reader->tokens.data + body.start, body.end - body.start);
        PUSH(reader->arena, &out->kernels, kernel);
        PUSH(reader->arena, &reader->bodies, body);
    } else if (follows_parameters && head->name.length && !head->is_kept && !head->is_device && !has_device_code &&
               !is_mark(&reader->next, ';')) {
        body.name = head->name;
        PUSH(reader->arena, &reader->bodies, body);
    }
    return true;
}

// Device code can evaluate a constexpr function, and learn a deduced return type. A member or a specialisation may have
// been declared __device__ elsewhere, under a name that is not looked for.
static void read_word(Reader *reader, Head *head) {
    const Token *token = &reader->token, *previous = &reader->previous;
    bool is_parameter = is_mark(previous, '<') || is_mark(previous, ',');
    if (is(token, "__attribute__")) read_attribute(reader, head);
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

static void read_declarations(Reader *reader, KernelText *out) {
    Head head = {0};
    for (bool is_qualified = false; reader->next.kind != TOKEN_END;) {
        bool follows_qualified_name = is_qualified;
        advance(reader);
        const Token *token = &reader->token;
        is_qualified = is(&reader->previous, "::");
        bool has_ended = is_mark(token, ';') || is_mark(token, '}');
        if (token->kind == TOKEN_NAME) {
            read_word(reader, &head);
        } else if (is_mark(token, '{')) {
            has_ended = head.is_scope || reader->previous.kind == TOKEN_LITERAL || read_block(reader, &head, out);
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
        head = (Head){0};
    }
}

// A function is the device's too if any declaration of its name is.
static Key digest_of(const Reader *reader, bool keeps_host_bodies) {
    KeyBuilder key;
    key_start(&key, "text");
    size_t at = 0;
    EACH(body, reader->bodies) {
        const Token *name = &body->name;
        if (name->length && (keeps_host_bodies || table_find(&reader->device_names, name->text, name->length)))
            continue;
        key_add_bytes(&key, reader->tokens.data + at, body->start - at);
        at = body->end;
    }
    key_add_bytes(&key, reader->tokens.data + at, reader->tokens.size - at);
    return key_finish(&key);
}

KernelText read_kernel_text(Arena *arena, Bytes text, bool has_line_info) {
    Arena own = {0};
    Reader reader = {.arena = &own,
                     .text = text,
                     .lexer = lexer_start(&own, text, ""),
                     .has_lines = has_line_info,
                     .tokens = text_new(&own)};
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
