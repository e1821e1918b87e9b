#include "daemon/device/classes.h"

enum { LONGEST_HEAD = 400 };

// NULL past the longest head, so that brackets which never close cost little.
static const Token *closing_nearby(const Token *at, const Token *keyword, const Token *end) {
    for (int depth = 0; at < end && at - keyword < LONGEST_HEAD; at++)
        if (!(depth += is_opening(at) - is_closing(at))) return at;
    return NULL;
}

// The "{" after a keyword that starts a definition, or NULL: "struct S *p = {", "template <class T> T f() {".
static const Token *body_after(const Token *keyword, const Token *end) {
    bool has_bases = false;
    for (const Token *at = keyword + 1; at < end && at < keyword + LONGEST_HEAD; at++) {
        if (is(at, "{")) return at;
        has_bases |= is(at, ":");
        bool is_attribute = is(at, "[") ? is(at + 1, "[") : is(at, "(") && at[-1].kind == TOKEN_NAME;
        if (is_attribute || (has_bases && is(at, "("))) {
            if (!(at = closing_nearby(at, keyword, end)) ||
                (is(at, ")") && is(at + 1, "{") && opening_bracket(at, keyword) > keyword + 2 && !has_bases))
                return NULL; // a function that returns such a type
        } else if (is(at, "<")) {
            if (!(at = closing_angle(at))) return NULL;
        } else if (at->kind == TOKEN_PUNCTUATOR && !is_any(at, has_bases ? ": :: , ..." : ":: ##")) {
            return NULL;
        }
    }
    return NULL;
}

ClassBodies class_bodies(Arena *arena, const Token *begin, const Token *end) {
    ClassBodies found = {0}, open = {0};
    ClassBody awaited = {0};
    for (const Token *at = begin; at < end; at++) {
        if (at->kind == TOKEN_NAME && is_any(at, "struct class union enum")) {
            const Token *opening = body_after(at, end);
            if (opening) awaited = (ClassBody){at, opening};
        } else if (is(at, "{")) {
            PUSH(arena, &open, at == awaited.opening ? awaited : (ClassBody){0});
        } else if (is(at, "}") && open.count) {
            ClassBody closed = open.items[--open.count];
            closed.closing = at;
            if (closed.keyword) PUSH(arena, &found, closed);
        }
    }
    return found;
}
