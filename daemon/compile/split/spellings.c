#include "daemon/compile/split/spellings.h"

#include "daemon/syntax/names.h"

static const char SPACES[] = "global device host shared constant managed";
static const char SPACE_MACROS[] =
    "__location__ __annotate__ CUB_DETAIL_KERNEL_ATTRIBUTES CCCL_DETAIL_KERNEL_ATTRIBUTES "
    "THRUST_DETAIL_KERNEL_ATTRIBUTES";

// __attribute__((noinline, global))
static bool names_a_space(const Token *attribute) {
    if (!is_any(attribute, "__attribute__ __attribute") || !is(attribute + 1, "(") || !is(attribute + 2, "("))
        return false;
    for (const Token *at = attribute + 3; at->kind && !is(at, ")"); at++) {
        if (is_any(at, SPACES)) return true;
        if (is(at, "(") && !(at = closing_bracket(at))->kind) break;
    }
    return false;
}

// int pair<:2:> = <%1, 2%>;
static bool starts_digraph(const Token *token) {
    return is(token, "<") && is_any(token + 1, "% :") && !(token[1].flags & AFTER_SPACE);
}

Reason check_spellings(Tokens tokens) {
    EACH(token, tokens) {
        if (token->kind == TOKEN_NAME && (is_any(token, SPACE_MACROS) || names_a_space(token)))
            return because_of(token, "an execution space that is spelt as an attribute needs nvcc");
        if (starts_digraph(token)) return because_of(token, "a digraph needs nvcc");
    }
    return (Reason){0};
}
