#include "daemon/syntax/outline.h"

#include "daemon/syntax/names.h"

enum { MAX_DEPTH = 200 };

static const char ATTRIBUTES[] = "__attribute__ __attribute __launch_bounds__ __align__ __builtin_align__ alignas "
                                 "C10_LAUNCH_BOUNDS_1 C10_LAUNCH_BOUNDS_2 "
                                 "__cluster_dims__ __maxnreg__ __declspec _Pragma __asm__ __asm asm";
static const char NOT_DECLARATORS[] = "decltype typeof __typeof__ __typeof sizeof alignof noexcept throw requires "
                                      "static_assert explicit";
static const char TYPE_WORDS[] = "void bool char short int long float double signed unsigned auto wchar_t char8_t "
                                 "char16_t char32_t __int128";
static const char QUALIFIERS[] = "const volatile __restrict__ __restrict struct class union enum typename register "
                                 "__grid_constant__ __const __volatile__";

static const struct {
    const char *words;
    Mark mark;
} MARKS[] = {
    {"__global__", MARK_GLOBAL},
    {"__device__", MARK_DEVICE},
    {"__host__", MARK_HOST},
    {"__constant__", MARK_CONSTANT},
    {"__shared__", MARK_SHARED},
    {"__managed__", MARK_MANAGED},
    {"constexpr consteval", MARK_CONSTEXPR},
    {"const", MARK_CONST},
    {"static", MARK_STATIC},
    {"extern", MARK_EXTERN},
    {"inline __inline __inline__ __forceinline__", MARK_INLINE},
    {"typedef using namespace concept", MARK_ALIAS},
    {"struct class union", MARK_CLASS},
    {"enum", MARK_ENUM},
    {"friend", MARK_FRIEND},
};

typedef struct {
    Arena *arena;
    Reason reason;
    int depth;
} Outliner;

static const Token *object(Outliner *outliner, const Token *at, const char *why) {
    if (!outliner->reason.why) outliner->reason = (Reason){why, at->file, at->line};
    return NULL;
}

// The token after the group that opens at `opening`, or the TOKEN_END.
static const Token *after_group(const Token *opening) {
    const Token *closing = closing_bracket(opening);
    return closing->kind ? closing + 1 : closing;
}

const Token *skip_attribute(const Token *token) {
    if (is(token, "[") && is(token + 1, "[")) return after_group(token);
    return token->kind == TOKEN_NAME && is(token + 1, "(") && is_any(token, ATTRIBUTES) ? after_group(token + 1)
                                                                                        : token;
}

static const Token *skip_attributes(const Token *token) {
    for (const Token *next; (next = skip_attribute(token)) != token;) token = next;
    return token;
}

// The token after a name and its template arguments.
static const Token *after_name(const Token *name) {
    const Token *closing = is(name + 1, "<") ? closing_angle(name + 1) : NULL;
    return closing ? closing + 1 : name + 1;
}

static const Token *parse_scope(Outliner *outliner, const Token *at, const char *scope, bool in_class, Items *items);

static const Token *parse_prefix(Item *item, const Token *at) {
    for (;;) {
        const Token *closing = is(at, "template") && is(at + 1, "<") ? closing_angle(at + 1) : NULL;
        if (closing) {
            item->marks |= closing == at + 2 ? MARK_SPECIALIZATION : MARK_TEMPLATE;
            item->template_parameters = at + 1;
            at = closing + 1;
        } else if (is(at, "extern") && at[1].kind == TOKEN_LITERAL) {
            at += 2;
        } else if (is(at, "template") || (is(at, "extern") && is(at + 1, "template"))) {
            item->marks |= MARK_INSTANTIATION;
            at++;
        } else if (is(at, "__extension__") || (is_directive(at) && at != item->begin)) {
            at++;
        } else {
            return at;
        }
    }
}

// The "(" after an operator's name.
static const Token *operator_parameters(const Token *word) {
    const Token *at = is(word + 1, "(") && is(word + 2, ")") ? word + 3 : word + 1;
    while (at->kind && !is_any(at, "( ;")) at++;
    return at;
}

static const Token *note_class_name(Item *item, const Token *keyword) {
    const Token *at = skip_attributes(keyword + 1);
    for (; at->kind == TOKEN_NAME && !is_any(at, "struct class"); at++) {
        item->name = at;
        at = after_name(at);
        if (at != item->name + 1 && is_any(at, "{ : ; final")) item->marks |= MARK_SPECIALIZATION;
        if (!is(at, "::")) break;
    }
    return at;
}

static const Token *take_name(Item *item, const Token *at) {
    for (size_t i = 0; i < COUNT(MARKS); i++) {
        if (!is_any(at, MARKS[i].words)) continue;
        if (!item->parameters) item->marks |= MARKS[i].mark;
        return at + 1;
    }
    bool is_operator = is(at, "operator") && !item->parameters;
    const Token *next = is_operator ? operator_parameters(at) : after_name(at);
    bool is_pointer_declarator = is(next, "(") && is_any(next + 1, "* &");
    if (is(next, "(") && !item->parameters && !is_pointer_declarator && !(item->marks & MARK_ALIAS) &&
        !is_any(at, NOT_DECLARATORS) && !is_any(at, TYPE_WORDS)) {
        item->kind = ITEM_FUNCTION;
        item->name = at;
        item->parameters = next;
        item->marks = (item->marks & ~(MARK_CLASS | MARK_ENUM)) | (is_operator ? MARK_OPERATOR : 0);
    }
    return next;
}

// An installed header's macro that stands alone, with no semicolon.
static bool is_lone_macro(const Item *item, const Token *after_arguments, bool in_class) {
    return item->name == item->specifiers && item->begin == item->specifiers && after_arguments->kind == TOKEN_NAME &&
           !(in_class && (is_any(after_arguments, "noexcept const override final try requires throw volatile") ||
                          skip_attribute(after_arguments) != after_arguments));
}

// Returns the token after the item, or NULL.
static const Token *parse_item(Outliner *outliner, Item *item, bool in_class) {
    const Token *at = item->specifiers = parse_prefix(item, item->begin), *class_head = NULL;
    bool in_initializer = false;
    while (!is(at, ";")) {
        if (!at->kind || is_closing(at)) return object(outliner, item->begin, "a declaration does not end");
        const Token *after_attribute = skip_attribute(at);
        if (after_attribute != at) {
            at = after_attribute;
        } else if (is(at, "{") && item->parameters && !in_initializer &&
                   !(item->body && (at[-1].kind == TOKEN_NAME || is(at - 1, ">")))) {
            if (!item->body) item->body = at;
            at = closing_bracket(at);
            if (!at->kind) return object(outliner, item->begin, "a function's body does not end");
            if (!is(at + 1, "catch")) return at + 1;
            at = after_group(at + 2);
        } else if (is(at, "{") && class_head && (at == class_head || is_any(class_head, ": final"))) {
            at = parse_scope(outliner, at + 1, item->scope, true, &item->members);
            if (!at || !at->kind) return object(outliner, item->begin, "a class does not end");
            class_head = NULL;
            at++;
        } else if (is_opening(at)) {
            bool were_parameters = at == item->parameters;
            at = after_group(at);
            if (were_parameters && is_lone_macro(item, at, in_class)) return at;
        } else if (at->kind == TOKEN_NAME && !in_initializer) {
            if (is_any(at, "struct class union") && !item->parameters && !(item->marks & (MARK_ENUM | MARK_CLASS)))
                class_head = note_class_name(item, at);
            at = take_name(item, at);
        } else {
            in_initializer |= is(at, "=");
            if (is(at, ":") && item->parameters && !in_initializer && !item->body) item->body = at;
            at++;
        }
    }
    item->body = NULL;
    return at + 1;
}

// The "{" of the namespace or linkage block that starts at `at`, or NULL. Adds a namespace's name to the scope.
static const Token *block_opening(Outliner *outliner, const Token *at, const char **scope) {
    if (is(at, "extern") && at[1].kind == TOKEN_LITERAL) return is(at + 2, "{") ? at + 2 : NULL;
    at += is(at, "inline");
    if (!is(at, "namespace")) return NULL;
    for (at = skip_attributes(at + 1); at->kind == TOKEN_NAME || is(at, "::"); at = skip_attributes(at + 1))
        if (!is_any(at, ":: inline"))
            *scope = arena_format(outliner->arena, "%s%.*s::", *scope, (int)at->length, at->text);
    return is(at, "{") ? at : NULL;
}

// Returns the "}" or TOKEN_END that ends the scope, or NULL.
static const Token *parse_scope(Outliner *outliner, const Token *at, const char *scope, bool in_class, Items *items) {
    if (++outliner->depth > MAX_DEPTH) return object(outliner, at, "scopes are nested too deeply");
    while (at && at->kind && !is(at, "}")) {
        Item item = {.kind = ITEM_OTHER, .scope = scope, .begin = at, .specifiers = at};
        const char *inner_scope = scope;
        const Token *opening = in_class ? NULL : block_opening(outliner, at, &inner_scope);
        if (opening) {
            PUSH(outliner->arena, items,
                 (Item){.kind = ITEM_BRACKET, .scope = scope, .begin = at, .end = opening + 1, .specifiers = at});
            const Token *closing = parse_scope(outliner, opening + 1, inner_scope, false, items);
            if (!closing || !closing->kind) return object(outliner, at, "a namespace does not end");
            item = (Item){
                .kind = ITEM_BRACKET, .scope = scope, .begin = closing, .end = closing + 1, .specifiers = closing};
        } else if (is_directive(at) || (is(at, "_Pragma") && is(at + 1, "("))) {
            item.kind = ITEM_DIRECTIVE;
            item.end = is_directive(at) ? at + 1 : after_group(at + 1);
        } else if (is_any(at, "public private protected") && is(at + 1, ":")) {
            item.end = at + 2;
        } else {
            item.end = parse_item(outliner, &item, in_class);
        }
        if (item.end) PUSH(outliner->arena, items, item);
        at = item.end;
    }
    outliner->depth--;
    return at;
}

Reason outline(Arena *arena, Tokens tokens, Items *out) {
    Outliner outliner = {.arena = arena};
    *out = (Items){0};
    const Token *end = parse_scope(&outliner, tokens.items, "", false, out);
    if (end && end->kind) object(&outliner, end, "a brace closes nothing");
    return outliner.reason;
}

// In "(*name)", "(&name)", "(*name[2])" or "(Owner::*name)", the name.
static const Token *name_in_parentheses(const Token *opening) {
    const Token *first = opening + 1, *last = find_token(first, closing_bracket(opening), "[") - 1;
    while (first->kind == TOKEN_NAME && is(after_name(first), "::")) first = after_name(first) + 1;
    return is_any(first, "* &") && last->kind == TOKEN_NAME && !is_any(last, QUALIFIERS) ? last : NULL;
}

static const Token *parameter_name(const Token *begin, const Token *end, bool of_template) {
    const Token *name = NULL;
    bool has_type = false;
    for (const Token *at = begin; at < end && !name;) {
        const Token *next = skip_attribute(at);
        if (next != at) {
        } else if (is_opening(at)) {
            if (is(at, "(")) name = name_in_parentheses(at);
            next = after_group(at);
        } else if (at->kind != TOKEN_NAME) {
            next = at + 1;
        } else {
            next = after_name(at);
            bool qualified = is(next, "::") || (at > begin && is_any(at - 1, ":: template"));
            bool plain = !is_any(at, QUALIFIERS) && !is_any(at, TYPE_WORDS) && !is(at, "template");
            if (plain && has_type && !qualified && next == at + 1) name = at;
            has_type |= !is_any(at, QUALIFIERS) || (of_template && is_any(at, "typename class"));
        }
        at = next;
    }
    return name;
}

Parameters parameters_in(Arena *arena, const Token *opening) {
    bool of_template = is(opening, "<");
    const Token *closing = of_template ? closing_angle(opening) : closing_bracket(opening);
    Parameters parameters = {0};
    if (!closing || (closing == opening + 2 && is(opening + 1, "void"))) return parameters;
    for (const Token *at = opening + 1; at < closing; at++) {
        Parameter parameter = {.begin = at};
        while (at < closing && !is(at, ",")) {
            if (is(at, "=") && !parameter.end) parameter.end = at;
            parameter.is_pack |= is(at, "...") && !parameter.end;
            at = is_opening(at) ? after_group(at) : at->kind == TOKEN_NAME ? after_name(at) : at + 1;
        }
        parameter.has_default = parameter.end;
        if (!parameter.end) parameter.end = at < closing ? at : closing;
        parameter.name = parameter_name(parameter.begin, parameter.end, of_template);
        PUSH(arena, &parameters, parameter);
    }
    return parameters;
}

const Token *declarator_start(const Item *function) {
    const Token *start = function->name;
    while (start - function->specifiers >= 2 && is(start - 1, "::")) {
        if (start[-2].kind != TOKEN_NAME || is_any(start - 2, "void __global__")) return start - 1;
        start -= 2;
    }
    return start;
}

const char *qualified_name(Arena *arena, const Item *item, const Token *name) {
    const Token *start = name == item->name && item->kind == ITEM_FUNCTION ? declarator_start(item) : name;
    return arena_format(arena, "%s%s", item->scope, spell(arena, start + is(start, "::"), name + 1));
}

// An enumeration's name, and its enumerators unless it is scoped. Returns the token after its body.
static const Token *add_enumeration(Arena *arena, const Item *item, TokenRefs *names) {
    const Token *at = item->specifiers;
    while (at < item->end && !is(at, "enum")) at++;
    if (at == item->end) return item->specifiers;
    bool scoped = is_any(at + 1, "class struct");
    at = skip_attributes(at + 1 + scoped);
    if (at->kind == TOKEN_NAME) PUSH(arena, names, at++);
    const Token *body = at;
    while (body < item->end && !is_any(body, "{ =")) body++;
    if (!is(body, "{")) return is(at, ":") ? item->end : at;
    for (at = body + 1; !scoped && at->kind && !is(at, "}"); at = is_opening(at) ? after_group(at) : at + 1)
        if (at->kind == TOKEN_NAME && is_any(at - 1, "{ ,")) PUSH(arena, names, at);
    return after_group(body);
}

static const Token *class_body(const Item *item) {
    for (const Token *at = item->specifiers; at < item->end && !is(at, "="); at = is_opening(at) ? after_group(at)
                                                                                  : at->kind == TOKEN_NAME
                                                                                      ? after_name(at)
                                                                                      : at + 1)
        if (is(at, "{")) return at;
    return NULL;
}

// int (*handler)(int);   typedef long (Index);   auto [rows, columns] = shape();
static void add_bracketed_names(Arena *arena, const Token *opening, TokenRefs *names) {
    const Token *closing = closing_bracket(opening);
    const Token *name = is(opening, "(") ? name_in_parentheses(opening) : NULL;
    bool follows_type = is_any(opening - 1, TYPE_WORDS) || is_any(opening - 1, "* & && const");
    bool holds_names = follows_type && (is(opening, "[") || (is(opening, "(") && closing == opening + 2));
    if (name) PUSH(arena, names, name);
    for (const Token *at = opening + 1; holds_names && at < closing; at++)
        if (at->kind == TOKEN_NAME && !is_any(at, TYPE_WORDS)) PUSH(arena, names, at);
}

TokenRefs declared_names(Arena *arena, const Item *item) {
    TokenRefs names = {0};
    if (item->name) PUSH(arena, &names, item->name);
    if (item->kind != ITEM_OTHER) return names;
    bool in_initializer = false;
    const Token *first = item->marks & MARK_ENUM ? add_enumeration(arena, item, &names) : item->specifiers;
    const Token *body = item->marks & MARK_CLASS ? class_body(item) : NULL;
    if (body) first = after_group(body);
    for (const Token *at = first; at < item->end;) {
        const Token *next = skip_attribute(at), *name = NULL;
        if (next != at) {
        } else if (is_opening(at)) {
            if (!in_initializer && at > item->specifiers) add_bracketed_names(arena, at, &names);
            next = after_group(at);
        } else if (at->kind == TOKEN_NAME) {
            next = after_name(at);
            // int less = a < b, more = a > b;   No template has such an argument.
            if (in_initializer && find_token(at, next, "=") != next) next = at + 1;
            const Token *following = skip_attributes(next);
            bool ends_declarator =
                is_any(following, "= , ; [ {") || (is(following, "(") && !is_any(following + 1, "* &"));
            if (ends_declarator && at != item->name && !is_any(at, TYPE_WORDS) && !is_any(at, NOT_DECLARATORS) &&
                !is_any(at, QUALIFIERS))
                name = at;
        } else {
            if (is_any(at, "= ,")) in_initializer = is(at, "=");
            next = at + 1;
        }
        if (name && !in_initializer) PUSH(arena, &names, name);
        at = next;
    }
    return names;
}

bool is_device_variable(const Item *item) {
    return item->kind == ITEM_OTHER && (item->marks & (MARK_DEVICE | MARK_CONSTANT | MARK_MANAGED)) &&
           !(item->marks & (MARK_SHARED | MARK_ALIAS));
}
