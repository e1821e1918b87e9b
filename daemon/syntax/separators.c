// An argument is expanded before it is passed on to another macro, so a comma or parenthesis that an installed macro
// gives there decides what the next call's arguments are:
//
//     #define COUNT(...) THIRD(__VA_ARGS__, 2, 1)
//     COUNT(INSTALLED_PAIR)
//
// Installed macros are left as names, so such a source is refused. All their definitions, in any branch, clear most of
// them. For the rest the compiler is asked which definitions are in force.
#include "daemon/syntax/preprocessor.h"

// What an expansion may leave outside parentheses.
enum { GIVES_COMMA = 1, GIVES_PARENTHESIS = 2 };

static unsigned may_give(Preprocessor *pp, const Token *name, Table *seen);

static Macro *parse_definition(Preprocessor *pp, const char *definition) {
    Tokens tokens = tokenize(pp->arena, string_bytes(definition), "");
    count_steps(pp, tokens.count);
    return parse_macro(pp, tokens.items, tokens.items + tokens.count);
}

static Strings definitions_of(Preprocessor *pp, const Token *name) {
    Installed *installed = pp->request->installed;
    if (name->kind != TOKEN_NAME || !(installed->uses(installed, name) & USE_DEFINES)) return (Strings){0};
    return installed->definitions(installed, token_string(pp->arena, name));
}

static unsigned bare_separators(Tokens tokens) {
    unsigned gives = 0;
    int depth = 0;
    EACH(token, tokens) {
        depth += is(token, "(") - is(token, ")");
        if (depth < 0) return GIVES_PARENTHESIS;
        if (!depth && is(token, ",")) gives = GIVES_COMMA;
    }
    return depth ? GIVES_PARENTHESIS : gives;
}

static unsigned body_may_give(Preprocessor *pp, const Macro *macro, Table *seen) {
    unsigned gives = bare_separators(macro->body);
    const Token *rest = macro->variadic ? &macro->parameters.items[macro->parameters.count - 1] : NULL;
    int depth = 0;
    EACH(token, macro->body) {
        depth += is(token, "(") - is(token, ")");
        if (!depth && (is(token, "##") || (rest && same_text(token, rest)))) gives |= GIVES_COMMA;
        gives |= may_give(pp, token, seen);
    }
    return gives;
}

static unsigned may_give(Preprocessor *pp, const Token *name, Table *seen) {
    if (name->kind != TOKEN_NAME || table_find(seen, name->text, name->length)) return 0;
    table_put(pp->arena, seen, name->text, name->length, name);
    if (++pp->nesting > MAX_NESTING) refuse(pp, "macros are nested more than %d deep", MAX_NESTING);
    const Macro *own = own_macro(pp, name);
    unsigned gives = own ? body_may_give(pp, own, seen) : 0;
    Strings definitions = definitions_of(pp, name);
    EACH(definition, definitions) gives |= body_may_give(pp, parse_definition(pp, *definition), seen);
    pp->nesting--;
    return gives;
}

static Tokens expand_fully(Preprocessor *pp, const Token *begin, const Token *end) {
    Tokens tokens = {0};
    for (const Token *token = begin; token < end; token++) {
        Token copy = *token;
        if (copy.flags & AS_WRITTEN) copy.flags &= ~NEVER_EXPANDS;
        PUSH(pp->arena, &tokens, copy);
    }
    uint8_t pending_space = pp->pending_space;
    pp->in_condition = true; // which expands installed macros too
    tokens = expand_alone(pp, tokens);
    pp->in_condition = false;
    pp->pending_space = pending_space;
    return tokens;
}

static bool was_left_unexpanded(Preprocessor *pp, const Token *token) {
    return (token->flags & RESCANNED) && !own_macro(pp, token) && definitions_of(pp, token).count;
}

static const Token *end_of_call(const Token *name, const Token *end) {
    const Token *at = name + 1;
    for (int depth = 0; at < end && (depth || is(at, "(")); at++) depth += is(at, "(") - is(at, ")");
    return at;
}

// Commas in the variable arguments change nothing for this call.
void check_arguments(Preprocessor *pp, const Macro *macro, Tokens call) {
    if (!pp->request->installed || pp->in_condition) return;
    const Token *end = call.items + call.count - 1;
    size_t place = 0, depth = 0;
    for (const Token *at = call.items + 1; at < end; at++) {
        depth += is(at, "(") - is(at, ")");
        place += !depth && is(at, ",");
        if (!was_left_unexpanded(pp, at)) continue;
        bool is_variable = macro->variadic && place + 1 >= macro->parameters.count;
        unsigned harmful = GIVES_PARENTHESIS | (depth || is_variable ? 0 : GIVES_COMMA), possible = 0;
        const Token *after = end_of_call(at, end);
        Table seen = {0};
        for (const Token *token = at; token < after; token++) possible |= may_give(pp, token, &seen);
        if ((possible & harmful) && (bare_separators(expand_fully(pp, at, after)) & harmful))
            refuse(pp, "the value of %.*s decides what the arguments of %.*s are", (int)at->length, at->text,
                   (int)macro->name.length, macro->name.text);
        at = after - 1;
    }
}

// #define APPLY(macro, arguments) macro arguments
void check_is_no_call(Preprocessor *pp, const Token *name) {
    if (!pp->request->installed || pp->in_condition) return;
    const Token *next = peek_token(pp);
    if (was_left_unexpanded(pp, next))
        refuse(pp, "the value of %.*s decides whether %.*s is called", (int)next->length, next->text, (int)name->length,
               name->text);
}

static Tokens peek_at_call(Preprocessor *pp) {
    const Token *opening = peek_token(pp), *last = opening;
    for (int depth = 0; last->kind && (depth += is(last, "(") - is(last, ")")); last++) count_steps(pp, 1);
    return (Tokens){.items = (Token *)opening, .count = (size_t)(last - opening) + 1};
}

// A name that has been read before had its arguments then, so the real compiler expands the call in the same order.
void check_installed_call(Preprocessor *pp, const Token *name) {
    if (!pp->request->installed || pp->in_condition) return;
    const Token *next = peek_token(pp);
    if (is(next, "(") ? name->flags & RESCANNED : !(next->flags & RESCANNED)) return;
    Strings definitions = definitions_of(pp, name);
    EACH(definition, definitions) {
        const Macro *macro = parse_definition(pp, *definition);
        if (is(next, "("))
            check_arguments(pp, macro, peek_at_call(pp));
        else if (macro->takes_arguments)
            check_is_no_call(pp, name);
    }
}
