#include "daemon/compile/split/launches.h"

static const char STATEMENT_WORDS[] = "if else while for do switch return case constexpr";

typedef struct {
    const Token *callee, *opening, *closing, *end; // the brackets are the first tokens of "<<<" and ">>>"
} Launch;

static bool is_operand_name(const Token *token) { return token->kind == TOKEN_NAME && !is_any(token, STATEMENT_WORDS); }

// Whether the token can end the expression that a following "(" or "[" applies to.
static bool ends_operand(const Token *token, const Token *first) {
    if (!is(token, ")")) return is_operand_name(token) || is_any(token, "] >");
    const Token *opening = opening_bracket(token, first);
    return opening && (opening == first || !is_any(opening - 1, STATEMENT_WORDS));
}

// The start of the postfix expression that ends just before `at`, or NULL.
static const Token *callee_start(const Token *at, const Token *first) {
    while (at > first) {
        if (is_any(at - 1, ") ] >")) {
            at = opening_bracket(at - 1, first);
            if (!at || (!is(at, "<") && (at == first || !ends_operand(at - 1, first)))) return at;
            continue;
        }
        if (!is_operand_name(--at)) return NULL;
        at -= at > first && is(at - 1, "template");
        if (at == first || !is_any(at - 1, ":: . ->")) return at;
        if (is(--at, "::") && (at == first || !(is_operand_name(at - 1) || is(at - 1, ">")))) return at;
    }
    return NULL;
}

static bool read_launch(const Token *opening, const Token *first, const Token *end, Launch *out) {
    const Token *closing = opening + 2;
    while (closing + 3 < end && !is(closing, ";") &&
           !(is(closing, ">") && is(closing + 1, ">") && is(closing + 2, ">") && is(closing + 3, "(")))
        closing = is_opening(closing) ? closing_bracket(closing) : closing + 1;
    if (closing + 3 >= end || is(closing, ";")) return false;
    *out = (Launch){callee_start(opening, first), opening, closing, closing_bracket(closing + 3) + 1};
    return out->callee && out->end <= end;
}

void copy_with_launches(Copier *copier, const Token *begin, const Token *end) {
    for (const Token *at = begin; at + 1 < end; at++) {
        Launch launch;
        if (!is(at, "<<") || !is(at + 1, "<") || at == begin || is(at - 1, "operator") ||
            !read_launch(at, begin, end, &launch))
            continue;
        copy_as_is(copier, begin, launch.callee);
        insert_code(copier, launch.callee,
                    arena_format(copier->arena, "(__cudaPushCallConfiguration(%s) ? (void)0 :",
                                 spell(copier->arena, launch.opening + 2, launch.closing)));
        copy_as_is(copier, launch.callee, launch.opening);
        copy_as_is(copier, launch.closing + 3, launch.end);
        insert_code(copier, launch.end - 1, ")");
        begin = launch.end;
        at = begin - 1;
    }
    copy_as_is(copier, begin, end);
}
