// Files are respelled before they are preprocessed, so that NVRTC's own preprocessor keeps the last word. The plan
// makes that sound: it finds each such attribute after preprocessing, and checks that the file shows it too.
#include "daemon/device/attributes.h"

#include "daemon/device/classes.h"

static const char KEYWORDS[] = "__attribute__ __attribute __align__ __builtin_align__";
static const char RESPELLED[] = "packed aligned __packed__ __aligned__ mode __mode__";
static const char UNKNOWN_TO_NVRTC[] = "vector_size __vector_size__ scalar_storage_order ms_struct";

static const Token *after_parentheses(const Token *opening) {
    const Token *closing = is(opening, "(") ? closing_bracket(opening) : NULL;
    return closing && closing->kind ? closing + 1 : NULL;
}

// The token after the run of attributes that starts at `token`.
static const Token *after_attributes(Arena *arena, const Token *token, Strings macros) {
    while (token->kind == TOKEN_NAME) {
        const char *name = token_string(arena, token);
        bool is_call = is_any(token, KEYWORDS) || strings_contain(macros, arena_format(arena, "%s(", name));
        const Token *next = is_call ? after_parentheses(token + 1) : strings_contain(macros, name) ? token + 1 : NULL;
        if (!next) break;
        token = next;
    }
    return token;
}

static bool starts_list(const Token *token) { return is(token, "[") && is(token + 1, "["); }

// Whether the list at "[[" holds only GCC's attributes, and one of them changes a layout.
static bool is_respelled_list(const Token *list) {
    bool matters = false;
    for (const Token *at = list + 2;; at++) {
        if (!is_any(at, "gnu __gnu__") || !is(at + 1, "::") || at[2].kind != TOKEN_NAME) return false;
        matters |= is_any(at + 2, RESPELLED);
        at = after_parentheses(at + 3) ? after_parentheses(at + 3) : at + 3;
        if (!is(at, ",")) return matters && is(at, "]") && is(at + 1, "]");
    }
}

typedef struct {
    const Token *first;
    const char **instead; // for each token
} Edits;

static void replace(Edits *edits, const Token *token, const char *text) { edits->instead[token - edits->first] = text; }

static void respell_list(Edits *edits, const Token *list) {
    const Token *last = closing_bracket(list);
    replace(edits, list, "__attribute__(");
    replace(edits, list + 1, "(");
    replace(edits, last - 1, ")");
    replace(edits, last, ")");
    for (const Token *at = list + 2; at < last; at++) {
        if (!is_any(at, "gnu __gnu__") || !is(at + 1, "::")) continue;
        replace(edits, at, "");
        replace(edits, at + 1, "");
    }
}

Bytes respell(Arena *arena, Bytes text, Strings macros) {
    Tokens tokens = tokenize(arena, text, "");
    Edits edits = {tokens.items, NEW_ARRAY(arena, const char *, tokens.count + 1)};
    ClassBodies bodies = class_bodies(arena, tokens.items, tokens.items + tokens.count);
    EACH(body, bodies) {
        const Token *start = body->closing + 1, *end = after_attributes(arena, start, macros);
        if (end == start) continue;
        replace(&edits, body->keyword,
                arena_format(arena, "%s %s ", token_string(arena, body->keyword), spell(arena, start, end)));
        while (start < end) replace(&edits, start++, "");
    }
    EACH(token, tokens) {
        if (starts_list(token) && is_respelled_list(token)) respell_list(&edits, token);
    }
    Text out = text_new(arena);
    const char *copied = text.data;
    EACH(token, tokens) {
        const char *instead = edits.instead[token - tokens.items];
        if (!instead) continue;
        if (token->text < copied || token->text >= text.data + text.size) return text; // split by a backslash
        text_add_bytes(&out, copied, (size_t)(token->text - copied));
        text_format(&out, "%-*s", (int)token->length, instead);
        copied = token->text + token->length;
    }
    text_add_bytes(&out, copied, (size_t)(text.data + text.size - copied));
    return text_bytes(&out);
}

// Definitions come in any order, so this goes on until a round adds nothing.
static Strings attribute_macros(Arena *arena, Tokens tokens) {
    enum { DEEPEST = 8 };
    Strings macros = {0};
    size_t known = SIZE_MAX;
    for (int round = 0; round < DEEPEST && known != macros.count; round++) {
        known = macros.count;
        EACH(token, tokens) {
            Tokens line = token->kind == TOKEN_DEFINE ? tokenize(arena, string_bytes(token->text), "") : (Tokens){0};
            if (line.count < 4) continue;
            const Token *name = line.items + 2;
            bool is_call = is(name + 1, "(") && !(name[1].flags & AFTER_SPACE);
            const Token *body = is_call ? after_parentheses(name + 1) : name + 1;
            const char *entry = arena_format(arena, "%s%s", token_string(arena, name), is_call ? "(" : "");
            if (body && body->kind && !after_attributes(arena, body, macros)->kind && !strings_contain(macros, entry))
                ADD(arena, &macros, entry);
        }
    }
    return macros;
}

// Tokens point into the file or macro that spells them, so the text around the keyword can be read again.
static bool shows_before_preprocessing(Arena *arena, const ClassBody *body, Strings macros) {
    enum { ROOM_FOR_ATTRIBUTES = 1024 };
    const char *start = body->keyword->text, *closing = body->closing->text;
    size_t distance = (uintptr_t)closing - (uintptr_t)start;
    if ((uintptr_t)closing < (uintptr_t)start || strnlen(start, distance + 1) <= distance) return false;
    size_t length = distance + strnlen(closing, ROOM_FOR_ATTRIBUTES);
    char *copy = arena_copy(arena, start, length);
    Tokens tokens = tokenize(arena, (Bytes){copy, length}, "");
    ClassBodies bodies = class_bodies(arena, tokens.items, tokens.items + tokens.count);
    EACH(found, bodies) {
        if (found->keyword->text == copy && found->closing->text == copy + distance)
            return after_attributes(arena, found->closing + 1, macros) > found->closing + 1;
    }
    return false;
}

static Reason check_attribute(Arena *arena, const Token *start, bool is_cpp20, Respelling *out) {
    bool is_list = starts_list(start), is_respelled = is_list && is_respelled_list(start);
    out->is_needed |= is_respelled;
    for (const Token *at = start, *end = closing_bracket(is_list ? start : start + 1); at < end; at++) {
        if (is_list && !is_cpp20 && is(at, "no_unique_address"))
            return because_of(at, "NVRTC obeys [[no_unique_address]] only with -std=c++20: add that flag");
        if (is_any(at, UNKNOWN_TO_NVRTC))
            return because_of(at, arena_format(arena, "NVRTC passes over the attribute %s, which changes this type",
                                               token_string(arena, at)));
        if (is_list && !is_respelled && is_any(at, RESPELLED))
            return because_of(at, "NVRTC passes over this attribute as it is spelled: write __attribute__((...))");
    }
    return (Reason){0};
}

Reason plan_respelling(Arena *arena, Tokens tokens, bool is_cpp20, Respelling *out) {
    *out = (Respelling){0};
    bool has_trailing = false;
    EACH(token, tokens) {
        has_trailing |= is(token, "}") && is_any(token + 1, KEYWORDS);
        if (!starts_list(token) && !(is_any(token, "__attribute__ __attribute") && is(token + 1, "("))) continue;
        Reason reason = check_attribute(arena, token, is_cpp20, out);
        if (reason.why) return reason;
        token += closing_bracket(starts_list(token) ? token : token + 1) - token - 1;
    }
    if (!has_trailing) return (Reason){0};
    out->is_needed = true;
    out->macros = attribute_macros(arena, tokens);
    ClassBodies bodies = class_bodies(arena, tokens.items, tokens.items + tokens.count);
    EACH(body, bodies) {
        if (is_any(body->closing + 1, KEYWORDS) && !shows_before_preprocessing(arena, body, out->macros))
            return because_of(body->closing,
                              "NVRTC passes over an attribute after a type's closing brace, and macros "
                              "keep kjit from moving this one: put it right after struct, union or enum");
    }
    return (Reason){0};
}
