// What is left for the real compiler to expand: calls of installed macros.
//
// The output is preprocessed a second time, with the user's #defines still in it. That gives the real result if
//   1. an installed macro's arguments are expanded here only where doing so first can make no difference, and
//   2. nothing that was final here is expanded again.
// Where the real compiler will expand one of the user's macros, its expansion follows as UNPRINTED tokens, so that
// whoever asks which names a source uses is told of these too.
#include "daemon/syntax/preprocessor.h"

static const char CUDA_SYNTAX[] = "__global__ __device__ __constant__ __shared__ __managed__";

// Whether the arguments that start at the next token may hold one of the user's macros, and hold no directive.
static bool arguments_may_expand(Preprocessor *pp) {
    bool has_macro = false;
    size_t depth = 0;
    for (const Token *at = peek_token(pp); at->kind; at++) {
        count_steps(pp, 1);
        if ((at->flags & STARTS_LINE) && is(at, "#")) return false;
        has_macro |= !(at->flags & NEVER_EXPANDS) && own_macro(pp, at);
        depth += is(at, "(") - is(at, ")");
        if (!depth) break;
    }
    return has_macro;
}

// The commas and closing parentheses that end an argument.
static size_t count_separators(Tokens call) {
    size_t count = 0;
    int depth = 0;
    EACH(token, call) {
        count += depth <= 1 && is_any(token, ", )");
        depth += is(token, "(") - is(token, ")");
    }
    return count;
}

// INT64_C(N), assert(i < N), offsetof(Pair<int COMMA int>, second)
void protect_arguments(Preprocessor *pp, const Token *name) {
    Installed *installed = pp->request->installed;
    if (!installed || pp->in_condition || !is(peek_token(pp), "(")) return;
    unsigned uses = installed->uses(installed, name);
    if (!(uses & USE_DEFINES) || !arguments_may_expand(pp)) return;
    Tokens written = read_parenthesized(pp), expanded = expand_alone(pp, written);
    bool stays = (uses & USE_QUOTES_ARGUMENTS) || count_separators(written) != count_separators(expanded);
    for (Token *token = written.items; stays && token->kind; token++) {
        const Macro *macro = own_macro(pp, token);
        if (macro && (!macro->kept_in_output || (token->flags & NEVER_EXPANDS)))
            refuse(pp, "an installed macro quotes %.*s", (int)token->length, token->text);
        token->flags |= NEVER_EXPANDS | AS_WRITTEN;
    }
    EACH(token, written) token->flags &= ~STARTS_LINE;
    PUSH(pp->arena, &pp->contexts, (Context){.kind = CONTEXT_MACRO, .next = stays ? written.items : expanded.items});
}

// Adds the bodies of the macros that the tokens name, and of those that these name.
static void show_bodies(Preprocessor *pp, Tokens tokens, Table *shown) {
    if (++pp->nesting > MAX_NESTING) refuse(pp, "macros are nested more than %d deep", MAX_NESTING);
    EACH(name, tokens) {
        const Macro *macro = own_macro(pp, name);
        if (!macro || table_find(shown, name->text, name->length)) continue;
        table_put(pp->arena, shown, name->text, name->length, macro);
        if (!macro->kept_in_output)
            refuse(pp, "%.*s is left to an installed macro to expand", (int)name->length, name->text);
        count_steps(pp, macro->body.count);
        int depth = 0;
        EACH(token, macro->body) {
            if (is_any(token, CUDA_SYNTAX) || (is(token, "<<") && is(token + 1, "<")))
                refuse(pp, "the CUDA code in %.*s is left to an installed macro to expand", (int)macro->name.length,
                       macro->name.text);
            if ((depth += is_opening(token) - is_closing(token)) < 0) break;
            Token copy = *token;
            copy.file = pp->place.file, copy.line = pp->place.line, copy.flags = UNPRINTED;
            PUSH(pp->arena, &pp->out, copy);
        }
        if (depth) refuse(pp, "the brackets of %.*s don't match", (int)macro->name.length, macro->name.text);
        show_bodies(pp, macro->body, shown);
    }
    pp->nesting--;
}

// The last token of the output is a name, and `next` follows it.
static void check_expansion_is_final(Preprocessor *pp, const Token *next) {
    Token name = pp->out.items[pp->out.count - 1];
    const Macro *macro = own_macro(pp, &name);
    if (!macro || !macro->kept_in_output || (name.flags & (AS_WRITTEN | UNPRINTED))) return;

    // AT_FORALL_SCALAR_TYPES(DEFINE_CASE)
    if (macro->takes_arguments && !is(next, "(")) {
        if (is_any(next, ", )")) show_bodies(pp, (Tokens){&name, 1, 0}, &(Table){0});
        return;
    }
    // #define stderr stderr
    if (!macro->takes_arguments && macro->body.count == 1 && same_text(macro->body.items, &name)) return;
    refuse(pp, "macro %.*s remains after its own expansion", (int)name.length, name.text);
}

// A run of tokens that are as written ends in a ")", and what they stand for goes before that.
static void end_run_as_written(Preprocessor *pp) {
    size_t closing = pp->out.count - 1;
    while (closing && is_directive(&pp->out.items[closing])) closing--;
    Tokens rest = {0};
    for (size_t i = closing; i < pp->out.count; i++) PUSH(pp->arena, &rest, pp->out.items[i]);
    while (pp->out.count > closing) pp->out.items[--pp->out.count] = (Token){0};
    show_bodies(pp, pp->as_written, &(Table){0});
    EACH(token, rest) PUSH(pp->arena, &pp->out, *token);
    pp->as_written.count = 0;
}

void emit_token(Preprocessor *pp, Token token) {
    if (pp->request->installed && pp->out.count) check_expansion_is_final(pp, &token);
    if (token.flags & AS_WRITTEN)
        PUSH(pp->arena, &pp->as_written, token);
    else if (pp->as_written.count)
        end_run_as_written(pp);
    if (token.kind) PUSH(pp->arena, &pp->out, token);
}
