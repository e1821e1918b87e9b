// Macro expansion, as in [cpp.replace], with GCC's extensions.
//
// A macro's name and arguments are replaced by its body, which is pushed as a context and so is read, and expanded,
// again. An argument is expanded on its own first, unless it is an operand of # or ##. Two invariants hold:
//   1. A macro is disabled exactly while a context of its expansion is on the stack.
//   2. Only the user's macros are expanded in code. An installed one stays as its name, so wherever its value would
//      have mattered by now, as under ## or # or as a comma, the source is refused.
#include <assert.h>

#include "daemon/syntax/preprocessor.h"

typedef struct {
    Tokens raw, expanded;
    bool is_expanded;
    bool is_omitted; // F(a), as against F(a,)
} Argument;
typedef LIST(Argument) Arguments;

static const Token VA_ARGS = {.text = "__VA_ARGS__", .length = 11, .kind = TOKEN_NAME};

Macro *parse_macro(Preprocessor *pp, const Token *begin, const Token *end) {
    if (begin == end || begin->kind != TOKEN_NAME) refuse(pp, "a macro has no name");
    Macro *macro = NEW(pp->arena, Macro);
    macro->name = *begin++;
    macro->takes_arguments = begin < end && is(begin, "(") && !(begin->flags & AFTER_SPACE);
    if (macro->takes_arguments) {
        for (begin++; begin < end && !is(begin, ")"); begin++) {
            bool dots = is(begin, "...");
            if (macro->variadic || !(dots || begin->kind == TOKEN_NAME || is(begin, ","))) break;
            if (begin->kind == TOKEN_NAME) PUSH(pp->arena, &macro->parameters, *begin);
            if (dots && begin[-1].kind != TOKEN_NAME) PUSH(pp->arena, &macro->parameters, VA_ARGS);
            macro->variadic = dots;
        }
        if (begin == end || !is(begin++, ")")) refuse(pp, "a macro's parameters are malformed");
    }
    for (; begin < end; begin++) PUSH(pp->arena, &macro->body, *begin);
    if (macro->body.count) macro->body.items->flags &= ~(AFTER_SPACE | SPACED_IN_SOURCE);
    if (macro->body.count && (is(macro->body.items, "##") || is(&macro->body.items[macro->body.count - 1], "##")))
        refuse(pp, "a macro starts or ends with ##");
    return macro;
}

static Macro *installed_macro(Preprocessor *pp, const Token *name) {
    Installed *installed = pp->request->installed;
    const char *definition = NULL, *text = token_string(pp->arena, name);
    MacroState state = installed ? installed->macro(installed, text, &definition) : MACRO_UNDEFINED;
    if (state == MACRO_UNKNOWN) refuse(pp, "can't tell whether an installed header defines %s", text);
    if (state == MACRO_UNDEFINED) return NULL;
    EACH(context, pp->contexts) {
        if (context->macro && same_text(&context->macro->name, name)) return context->macro;
    }
    Tokens tokens = tokenize(pp->arena, string_bytes(definition), name->file);
    return parse_macro(pp, tokens.items, tokens.items + tokens.count);
}

Macro *own_macro(const Preprocessor *pp, const Token *name) {
    Macro *macro = name->kind == TOKEN_NAME ? table_find(&pp->macros, name->text, name->length) : NULL;
    return macro && !macro->undefined ? macro : NULL;
}

Macro *find_macro(Preprocessor *pp, const Token *name) {
    if (name->kind != TOKEN_NAME || !pp->in_condition) return own_macro(pp, name);
    const Macro *known = table_find(&pp->macros, name->text, name->length);
    return known && !known->is_foreseen ? own_macro(pp, name) : installed_macro(pp, name);
}

static Token made_token(const Token *place, TokenKind kind, const char *text) {
    return (Token){.text = text,
                   .length = (uint32_t)strlen(text),
                   .file = place->file,
                   .line = place->line,
                   .column = place->column,
                   .kind = kind,
                   .flags = place->flags & (AFTER_SPACE | SPACED_IN_SOURCE)};
}

Tokens read_parenthesized(Preprocessor *pp) {
    Tokens tokens = {0};
    pp->collecting_arguments++;
    for (size_t depth = 0; !tokens.count || depth;) {
        Token token = read_token(pp);
        if (!token.kind) refuse(pp, "a macro's arguments are not closed");
        const Macro *macro = token.kind == TOKEN_NAME ? table_find(&pp->macros, token.text, token.length) : NULL;
        if (macro && macro->disabled) token.flags |= NEVER_EXPANDS;
        depth += is(&token, "(") ? 1 : is(&token, ")") ? -1 : 0;
        PUSH(pp->arena, &tokens, token);
    }
    pp->collecting_arguments--;
    return tokens;
}

static Arguments read_arguments(Preprocessor *pp, const Macro *macro) {
    Tokens tokens = read_parenthesized(pp);
    check_arguments(pp, macro, tokens);
    Arguments arguments = {0};
    PUSH(pp->arena, &arguments, (Argument){0});
    size_t depth = 0, wanted = macro->parameters.count;
    for (const Token *token = tokens.items + 1; token < tokens.items + tokens.count - 1; token++) {
        depth += is(token, "(") ? 1 : is(token, ")") ? -1 : 0;
        if (!depth && is(token, ",") && !(macro->variadic && arguments.count == wanted))
            PUSH(pp->arena, &arguments, (Argument){0});
        else
            PUSH(pp->arena, &arguments.items[arguments.count - 1].raw, *token);
    }
    if (macro->variadic && arguments.count + 1 == wanted) PUSH(pp->arena, &arguments, (Argument){.is_omitted = true});
    // With "..." alone, F() is an empty argument to the standard and an omitted one to GNU.
    if (macro->variadic && wanted == 1 && tokens.count == 2) arguments.items->is_omitted = !pp->request->is_strict;
    if (arguments.count != wanted && (wanted || tokens.count > 2))
        refuse(pp, "macro %.*s takes %zu arguments", (int)macro->name.length, macro->name.text, wanted);
    return arguments;
}

// An installed macro that we left alone would, by now, have been replaced by its value.
static void check_spelling_is_final(Preprocessor *pp, const Token *token) {
    if (token->kind != TOKEN_NAME || !(token->flags & RESCANNED) || !pp->request->installed) return;
    if (is_any(token, "__COUNTER__ __DATE__ __TIME__ __TIMESTAMP__ __FILE_NAME__") ||
        (!table_find(&pp->macros, token->text, token->length) && installed_macro(pp, token)))
        refuse(pp, "the value of %.*s is pasted or made a string", (int)token->length, token->text);
}

static Token stringify(Preprocessor *pp, const Token *hash, Tokens argument) {
    Text text = text_new(pp->arena);
    text_add(&text, "\"");
    EACH(token, argument) {
        check_spelling_is_final(pp, token);
        if (token != argument.items && (token->flags & AFTER_SPACE)) text_add(&text, " ");
        for (const char *c = token->text; c < token->text + token->length; c++) {
            if (token->kind == TOKEN_LITERAL && (*c == '"' || *c == '\\')) text_add(&text, "\\");
            if (*c == '\n')
                text_add(&text, "\\n");
            else
                text_add_bytes(&text, c, 1);
        }
    }
    text_add(&text, "\"");
    count_steps(pp, text.size / 8);
    return made_token(hash, TOKEN_LITERAL, text.data);
}

static void paste(Preprocessor *pp, Token *left, const Token *right) {
    check_spelling_is_final(pp, left);
    check_spelling_is_final(pp, right);
    char *text = arena_format(pp->arena, "%.*s%.*s", (int)left->length, left->text, (int)right->length, right->text);
    count_steps(pp, strlen(text) / 8);
    Lexer lexer = lexer_start(pp->arena, string_bytes(text), left->file);
    Token pasted = lexer_next(&lexer);
    if (pasted.length != strlen(text)) refuse(pp, "pasting gives %.60s, which is not one token", text);
    *left = made_token(left, pasted.kind, text);
}

static Argument *argument_named(const Macro *macro, Arguments arguments, const Token *name) {
    for (size_t i = 0; name->kind == TOKEN_NAME && i < macro->parameters.count && i < arguments.count; i++)
        if (same_text(&macro->parameters.items[i], name)) return &arguments.items[i];
    return NULL;
}

static Tokens expanded_argument(Preprocessor *pp, Argument *argument) {
    if (!argument->is_expanded) argument->expanded = expand_alone(pp, argument->raw);
    argument->is_expanded = true;
    return argument->expanded;
}

// The replacement of one call of a macro, as it is put together from left to right.
typedef struct {
    Preprocessor *pp;
    const Macro *macro;
    const Token *call;
    Arguments arguments;
    Tokens out;
    bool left_is_empty;    // the operand before a ## gave no token, so there is nothing to paste to
    uint8_t carried_space; // of operands that gave no token
} Substitution;

static void append_operand(Substitution *s, Tokens operand, uint8_t space, bool is_pasted) {
    count_steps(s->pp, operand.count + 1);
    if (is_pasted) space = 0;
    EACH(token, operand) {
        Token copy = *token;
        bool is_first = token == operand.items;
        copy.flags &= ~STARTS_LINE;
        if (is_first) copy.flags = (copy.flags & ~AFTER_SPACE) | space | s->carried_space;
        if (is_first && is_pasted && !s->left_is_empty && s->out.count)
            paste(s->pp, &s->out.items[s->out.count - 1], &copy);
        else
            PUSH(s->pp->arena, &s->out, copy);
    }
    s->carried_space = operand.count ? 0 : s->carried_space | space;
    s->left_is_empty = !operand.count && (!is_pasted || s->left_is_empty);
}

// A space that an empty operand left before it stays.
static void drop_comma(Substitution *s) {
    Token *comma = &s->out.items[--s->out.count];
    if (!(comma->flags & SPACED_IN_SOURCE)) s->carried_space |= comma->flags & AFTER_SPACE;
    *comma = (Token){0};
}

// Returns the token after the operand that starts at `at`.
static const Token *substitute_operand(Substitution *s, const Token *at) {
    const Macro *macro = s->macro;
    bool is_pasted = at > macro->body.items && is(at - 1, "##");
    uint8_t space = at->flags & AFTER_SPACE;
    Token single = *at;
    single.file = s->call->file, single.line = s->call->line, single.column = s->call->column;
    if (is(at, "__VA_OPT__")) refuse(s->pp, "a macro uses __VA_OPT__");

    // #define NAME(x) #x
    if (macro->takes_arguments && is(at, "#")) {
        const Argument *quoted = argument_named(macro, s->arguments, at + 1);
        if (!quoted) refuse(s->pp, "# is not followed by a macro's parameter");
        single = stringify(s->pp, &single, quoted->raw);
        single.flags &= ~SPACED_IN_SOURCE;
        append_operand(s, (Tokens){&single, 1, 0}, space, is_pasted);
        return at + 2;
    }
    Argument *argument = argument_named(macro, s->arguments, at);
    bool is_rest = argument && macro->variadic && argument == &s->arguments.items[s->arguments.count - 1];
    if (!argument) {
        append_operand(s, (Tokens){&single, 1, 0}, space, is_pasted);
    } else if (is_rest && is_pasted && at - macro->body.items >= 2 && is(at - 2, ",")) {
        // #define LOG(format, ...) printf(format, ##__VA_ARGS__)
        if (argument->is_omitted && s->out.count) drop_comma(s);
        bool is_spaced = argument->raw.count && (argument->raw.items->flags & SPACED_IN_SOURCE);
        append_operand(s, argument->raw, is_spaced ? AFTER_SPACE : 0, false);
    } else if (is_pasted || is(at + 1, "##")) {
        // #define JOIN(a, b) a##b
        append_operand(s, argument->raw, space, is_pasted);
    } else {
        // #define TWICE(x) (x + x)
        Tokens expanded = expanded_argument(s->pp, argument);
        if (expanded.count) space |= expanded.items->flags & AFTER_SPACE;
        append_operand(s, expanded, space, false);
        s->carried_space |= expanded.items[expanded.count].flags;
    }
    return at + 1;
}

static Tokens substitute(Preprocessor *pp, const Macro *macro, const Token *call, Arguments arguments) {
    Substitution s = {pp, macro, call, arguments, {.items = NEW(pp->arena, Token)}};
    for (const Token *at = macro->body.items; at && at->kind;) at = is(at, "##") ? at + 1 : substitute_operand(&s, at);
    s.out.items[s.out.count].flags = s.carried_space; // for the token after the call
    return s.out;
}

static Token builtin_value(Preprocessor *pp, const Token *name) {
    if (is(name, "__LINE__")) return made_token(name, TOKEN_NUMBER, arena_format(pp->arena, "%u", name->line));
    if (!is(name, "__FILE__")) return *name;
    Text text = text_new(pp->arena);
    text_add_c_string(&text, name->file);
    return made_token(name, TOKEN_LITERAL, text.data);
}

// In a condition, "defined" and "__has_include" take their operands before expansion does.
static Token condition_operator(Preprocessor *pp, const Token *name) {
    Tokens operand = {0};
    if (is(peek_token(pp), "(")) {
        operand = read_parenthesized(pp);
        operand.items++, operand.count -= 2;
    } else {
        PUSH(pp->arena, &operand, read_token(pp));
    }
    bool defined = is(name, "defined");
    if (defined && (operand.count != 1 || operand.items->kind != TOKEN_NAME)) refuse(pp, "\"defined\" needs a name");
    bool value = defined ? is_defined(pp, operand.items) : header_exists(pp, operand);
    return made_token(name, TOKEN_NUMBER, value ? "1" : "0");
}

Token read_expanded(Preprocessor *pp) {
    for (uint8_t space = 0;;) {
        Token token = read_token(pp);
        token.flags |= space;
        if (token.kind != TOKEN_NAME || (token.flags & NEVER_EXPANDS)) return token;
        if (pp->in_condition && is_any(&token, "defined __has_include")) return condition_operator(pp, &token);
        Macro *macro = find_macro(pp, &token);
        if (!macro) check_installed_call(pp, &token);
        token.flags |= RESCANNED;
        if (!macro) protect_arguments(pp, &token);
        if (!macro) return builtin_value(pp, &token);
        if (macro->disabled) token.flags |= NEVER_EXPANDS;
        if (macro->disabled) return token;
        if (macro->takes_arguments && !is(peek_token(pp), "(")) {
            check_is_no_call(pp, &token);
            return token;
        }

        Arguments arguments = macro->takes_arguments ? read_arguments(pp, macro) : (Arguments){0};
        Tokens expansion = substitute(pp, macro, &token, arguments);
        assert(!macro->disabled);
        macro->disabled = true;
        PUSH(pp->arena, &pp->contexts, (Context){.kind = CONTEXT_MACRO, .next = expansion.items, .macro = macro});
        space = token.flags & AFTER_SPACE;
    }
}

Tokens expand_alone(Preprocessor *pp, Tokens tokens) {
    Tokens input = {0}, result = {.items = NEW(pp->arena, Token)};
    if (!tokens.count) return result;
    if (++pp->nesting > MAX_NESTING) refuse(pp, "macros are nested more than %d deep", MAX_NESTING);
    for (size_t i = 0; i < tokens.count; i++) PUSH(pp->arena, &input, tokens.items[i]);
    input.items->flags &= ~AFTER_SPACE;
    PUSH(pp->arena, &pp->contexts, (Context){.kind = CONTEXT_BARRIER, .next = input.items});
    Token token;
    while ((token = read_expanded(pp)).kind) PUSH(pp->arena, &result, token);
    result.items[result.count].flags = token.flags & AFTER_SPACE; // of a macro at the end that gave nothing
    assert(pp->contexts.items[pp->contexts.count - 1].kind == CONTEXT_BARRIER);
    pp->contexts.count--;
    pp->nesting--;
    return result;
}
