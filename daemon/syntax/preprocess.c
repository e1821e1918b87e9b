// Directives and the search for headers. preprocessor.h says how tokens are read.
#include <errno.h>
#include <stdlib.h>

#include "cache/inputs.h"
#include "daemon/syntax/preprocessor.h"

void refuse(Preprocessor *pp, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pp->reason = (Reason){arena_vformat(pp->arena, format, arguments), pp->place.file, pp->place.line};
    va_end(arguments);
    longjmp(pp->escape, 1);
}

static _Noreturn void refuse_as_mistake(Preprocessor *pp, const char *why) {
    pp->reason = (Reason){why, pp->place.file, pp->place.line, true};
    longjmp(pp->escape, 1);
}

void count_steps(Preprocessor *pp, size_t steps) {
    const PreprocessRequest *request = pp->request;
    bool was_small = pp->steps < STEPS_OF_LARGE_TEXT;
    pp->steps += steps;
    if (was_small && pp->steps >= STEPS_OF_LARGE_TEXT && request->make_room && !request->make_room(request->context))
        refuse(pp, "the build has stopped");
    if (pp->steps > MAX_TOKEN_STEPS) refuse(pp, "preprocessing passes %d tokens", MAX_TOKEN_STEPS);
}

static Context *top(Preprocessor *pp) { return &pp->contexts.items[pp->contexts.count - 1]; }

static void enter_file(Preprocessor *pp, Tokens tokens, const char *folder) {
    if (pp->contexts.count > MAX_NESTING) refuse(pp, "includes are nested more than %d deep", MAX_NESTING);
    PUSH(pp->arena, &pp->contexts, (Context){CONTEXT_FILE, tokens.items, NULL, folder, pp->conditions.count});
}

static void keep_directive(Preprocessor *pp, TokenKind kind, const char *text) {
    if (pp->collecting_arguments && pp->request->installed) refuse(pp, "a directive stands in a macro's arguments");
    if (!pp->keeps_directives) return;
    Token directive = {
        .text = text, .length = (uint32_t)strlen(text), .file = pp->place.file, .line = pp->place.line, .kind = kind};
    PUSH(pp->arena, &pp->out, directive);
    Installed *installed = pp->request->installed;
    if (installed && (pp->reason = installed->note(installed, &directive)).why) longjmp(pp->escape, 1);
}

static bool starts_directive(const Token *token) { return (token->flags & STARTS_LINE) && is(token, "#"); }

// Takes the directive at the file's next token, and returns what follows its "#".
static Tokens take_line(Preprocessor *pp) {
    Context *file = top(pp);
    pp->place = *file->next++;
    Tokens line = {.items = (Token *)file->next};
    for (; file->next->kind && !(file->next->flags & STARTS_LINE); file->next++) line.count++;
    count_steps(pp, line.count);
    return line;
}

// Stops at the #elif, #else or #endif that ends the current group.
static void skip_group(Preprocessor *pp) {
    Context *file = top(pp);
    for (size_t depth = 0; file->next->kind; file->next++) {
        count_steps(pp, 1);
        const Token *word = file->next + 1;
        if (!starts_directive(file->next) || (word->flags & STARTS_LINE)) continue;
        if (is_any(word, "if ifdef ifndef"))
            depth++;
        else if (!depth && is_any(word, "elif elifdef elifndef else endif"))
            return;
        else if (is(word, "endif"))
            depth--;
    }
}

static bool group_is_wanted(Preprocessor *pp, const Token *word, Tokens rest) {
    if (is(word, "else")) return true;
    if (is_any(word, "if elif")) return evaluate_condition(pp, rest);
    if (!rest.count || rest.items->kind != TOKEN_NAME) refuse(pp, "#ifdef or #ifndef needs a name");
    return is_defined(pp, rest.items) == is(word, "ifdef");
}

static void obey_conditional(Preprocessor *pp, const Token *word, Tokens rest) {
    if (is_any(word, "if ifdef ifndef")) PUSH(pp->arena, &pp->conditions, (Condition){0});
    if (pp->conditions.count <= top(pp)->open_conditions) refuse(pp, "a conditional has no #if");
    Condition *condition = &pp->conditions.items[pp->conditions.count - 1];
    if (is(word, "endif")) {
        pp->conditions.count--;
        return;
    }
    if (condition->seen_else) refuse(pp, "a branch follows #else");
    condition->seen_else = is(word, "else");
    if (!condition->taken && group_is_wanted(pp, word, rest))
        condition->taken = true;
    else
        skip_group(pp);
}

// A quote that is never closed is a punctuator.
static bool is_plain_string(const Token *token) { return token->kind == TOKEN_LITERAL && token->text[0] == '"'; }

typedef struct {
    const char *name;
    bool quoted;
} HeaderName;

static HeaderName header_name(Preprocessor *pp, Tokens operand) {
    if (operand.count && operand.items->kind == TOKEN_NAME) operand = expand_alone(pp, operand);
    const Token *first = operand.items;
    if (operand.count && is_plain_string(first))
        return (HeaderName){arena_copy(pp->arena, first->text + 1, first->length - 2), true};
    Text name = text_new(pp->arena);
    for (size_t i = 1; i < operand.count && is(first, "<"); i++) {
        if (is(&first[i], ">")) return (HeaderName){name.data, false};
        if (i > 1 && (first[i].flags & AFTER_SPACE)) text_add(&name, " ");
        text_add_bytes(&name, first[i].text, first[i].length);
    }
    refuse(pp, "a header's name is malformed");
}

// The tokens of the file at `path`, or NULL when there is none.
static Tokens *load_file(Preprocessor *pp, const char *path) {
    Tokens *tokens = table_get(&pp->files, path);
    if (tokens) return tokens;
    json_t *inputs = pp->request->inputs;
    Bytes text;
    bool found = arena_read_file(pp->arena, path, MAX_INPUT_BYTES, &text);
    if (!found && errno != ENOENT && errno != ENOTDIR && errno != EISDIR)
        refuse(pp, "can't read %s: %s", path, strerror(errno));
    if (inputs && !(found ? inputs_add_file(inputs, path, text) : inputs_add_absent(inputs, path)))
        refuse(pp, "%s changed while it was read", path);
    if (!found) return NULL;
    count_steps(pp, text.size / 16);
    tokens = NEW(pp->arena, Tokens);
    *tokens = tokenize(pp->arena, text, path);
    table_put(pp->arena, &pp->files, path, strlen(path), tokens);
    return tokens;
}

static const char *find_in(Preprocessor *pp, Strings folders, const char *name) {
    EACH(folder, folders) {
        const char *path = absolute_path(pp->arena, *folder, name);
        if (load_file(pp, path)) return path;
    }
    return NULL;
}

static const char *find_user_header(Preprocessor *pp, HeaderName header) {
    const PreprocessRequest *request = pp->request;
    Context *file = top(pp);
    while (file->kind != CONTEXT_FILE) file--;
    const char *path =
        header.quoted || header.name[0] == '/' ? find_in(pp, (Strings){&file->folder, 1, 0}, header.name) : NULL;
    if (!path) path = find_in(pp, request->include_dirs, header.name);
    if (path || !request->late_dirs.count || is_in_folders(pp->arena, request->installed_dirs, header.name))
        return path;
    return find_in(pp, request->late_dirs, header.name);
}

bool header_exists(Preprocessor *pp, Tokens operand) {
    HeaderName header = header_name(pp, operand);
    Installed *installed = pp->request->installed;
    return find_user_header(pp, header) || (installed && installed->has_header(installed, header.name));
}

static const char *identity_of(Preprocessor *pp, const char *path) {
    const char *real = real_path(pp->arena, path);
    return real ? real : path;
}

// GCC takes a file with the same contents and date for the same one, Clang doesn't, and no key holds a date.
static void note_once(Preprocessor *pp, const char *path) {
    const Tokens *tokens = table_get(&pp->files, path);
    const char *identity = identity_of(pp, path);
    table_add(pp->arena, &pp->included_once, identity);
    if (!tokens || !pp->request->installed) return;
    const char *text = spell(pp->arena, tokens->items, tokens->items + tokens->count);
    const char *twin = table_get(&pp->once_texts, text);
    if (twin && !equal(twin, identity)) refuse(pp, "#pragma once stands in a copy of %s", twin);
    table_put(pp->arena, &pp->once_texts, text, strlen(text), identity);
}

static void include(Preprocessor *pp, Tokens operand) {
    HeaderName header = header_name(pp, operand);
    const char *path = find_user_header(pp, header);
    if (path && pp->request->included) ADD(pp->arena, pp->request->included, path);
    if (!path)
        keep_directive(pp, TOKEN_INCLUDE, header.name);
    else if (!table_get(&pp->included_once, identity_of(pp, path)))
        enter_file(pp, *load_file(pp, path), folder_of(pp->arena, path));
}

static void define(Preprocessor *pp, const Token *word, Tokens rest) {
    const Token *end = rest.items + rest.count;
    Macro *macro = parse_macro(pp, rest.items, end);
    macro->undefined = is(word, "undef");
    macro->kept_in_output = pp->keeps_directives;
    macro->is_foreseen = pp->is_foreseeing;
    table_put(pp->arena, &pp->macros, macro->name.text, macro->name.length, macro);
    keep_directive(pp, TOKEN_DEFINE, arena_format(pp->arena, "#%s", spell(pp->arena, word, end)));
}

// Renumbers a copy of the rest of the file, whose tokens may be included again.
static void renumber(Preprocessor *pp, Tokens operand) {
    const Token *number = operand.items, *name = operand.count > 1 ? number + 1 : NULL;
    if (!operand.count || number->kind != TOKEN_NUMBER ||
        (name && (!is_plain_string(name) || memchr(name->text, '\\', name->length))))
        refuse(pp, "a #line directive is unusual");
    uint32_t shift = (uint32_t)strtoul(number->text, NULL, 10) - number->line - 1;
    const char *file = name ? arena_copy(pp->arena, name->text + 1, name->length - 2) : number->file;
    Tokens rest = {.items = NEW(pp->arena, Token)};
    for (const Token *token = top(pp)->next; token->kind; token++) {
        PUSH(pp->arena, &rest, *token);
        rest.items[rest.count - 1].line += shift;
        rest.items[rest.count - 1].file = file;
    }
    count_steps(pp, rest.count);
    top(pp)->next = rest.items;
}

static void obey_directive(Preprocessor *pp) {
    Tokens line = take_line(pp);
    if (!line.count) return;
    const Token *word = line.items, *end = word + line.count;
    Tokens rest = {line.items + 1, line.count - 1, 0};
    if (is_any(word, "if ifdef ifndef elif else endif"))
        obey_conditional(pp, word, rest);
    else if (is_any(word, "define undef"))
        define(pp, word, rest);
    else if (is(word, "include"))
        include(pp, rest);
    else if (is(word, "line"))
        renumber(pp, rest);
    else if (is(word, "pragma") && rest.count && is(rest.items, "once"))
        note_once(pp, word->file);
    else if (is_any(word, "pragma warning") && !is_any(rest.items, "push_macro pop_macro"))
        keep_directive(pp, TOKEN_PRAGMA, arena_format(pp->arena, "#%s", spell(pp->arena, word, end)));
    else if (is(word, "error") && pp->request->installed)
        refuse_as_mistake(pp, arena_format(pp->arena, "it has #%.80s", spell(pp->arena, word, end)));
    else if (pp->request->installed)
        refuse(pp, "it has #%.80s", spell(pp->arena, word, end));
}

const Token *peek_token(Preprocessor *pp) {
    while (top(pp)->kind == CONTEXT_MACRO && !top(pp)->next->kind) {
        if (top(pp)->macro) top(pp)->macro->disabled = false;
        pp->pending_space |= top(pp)->next->flags & AFTER_SPACE;
        pp->contexts.count--;
    }
    return top(pp)->next;
}

static Token read_next(Preprocessor *pp) {
    for (;;) {
        count_steps(pp, 1);
        const Token *token = peek_token(pp);
        Context *context = top(pp);
        if (context->kind != CONTEXT_FILE) return token->kind ? *context->next++ : *token;
        if (starts_directive(token)) {
            obey_directive(pp);
        } else if (token->kind) {
            pp->place = *context->next++;
            return pp->place;
        } else {
            if (pp->conditions.count != context->open_conditions) refuse_as_mistake(pp, "an #if has no #endif");
            if (pp->contexts.count == 1) return *token;
            pp->contexts.count--;
        }
    }
}

Token read_token(Preprocessor *pp) {
    Token token = read_next(pp);
    token.flags |= pp->pending_space;
    pp->pending_space = 0;
    return token;
}

static void run(Preprocessor *pp, Bytes text, const char *name, bool keeps_directives) {
    pp->keeps_directives = keeps_directives;
    pp->contexts.count = 0;
    enter_file(pp, tokenize(pp->arena, text, name), pp->request->folder);
    for (Token token; (token = read_expanded(pp)).kind;) emit_token(pp, token);
}

Reason preprocess(Arena *arena, const PreprocessRequest *request, Tokens *out) {
    Preprocessor *pp = NEW(arena, Preprocessor);
    *pp =
        (Preprocessor){.arena = arena, .request = request, .out.items = NEW(arena, Token), .place.file = request->name};
    if (!setjmp(pp->escape)) {
        if (request->predefined) run(pp, string_bytes(request->predefined), "<built-in>", false);
        pp->is_foreseeing = true;
        if (request->foreseen) run(pp, string_bytes(request->foreseen), "<built-in>", false);
        pp->is_foreseeing = false;
        if (request->command_line) run(pp, string_bytes(request->command_line), "<command-line>", true);
        if (request->preamble) run(pp, string_bytes(request->preamble), request->name, true);
        run(pp, request->text, request->name, true);
        emit_token(pp, (Token){0});
    }
    *out = pp->out;
    return pp->reason;
}

char *directives_for_flags(Arena *arena, Strings flags) {
    Text text = text_new(arena);
    EACH(flag, flags) {
        if (!starts_with(*flag, "-D") && !starts_with(*flag, "-U")) continue;
        const char *name = *flag + 2, *value = name + strcspn(name, "=\n");
        int length = (int)(value - name);
        if (starts_with(*flag, "-U"))
            text_format(&text, "#undef %.*s\n", length, name);
        else if (*value != '=')
            text_format(&text, "#define %.*s 1\n", length, name);
        else
            text_format(&text, "#define %.*s %.*s\n\n", length, name, (int)strcspn(value + 1, "\n"), value + 1);
    }
    return text.data;
}
