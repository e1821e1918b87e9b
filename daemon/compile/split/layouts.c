#include "daemon/compile/split/layouts.h"

#include <stdlib.h>

static void add_fact(Arena *arena, LayoutFacts *facts, const Token *name, const char *subject, const char *expression) {
    PUSH(arena, facts, (LayoutFact){name, XXH3_64bits(subject, strlen(subject)) >> 1, expression});
}

// struct Ray {...};   typedef struct {...} Ray;   enum Kind {...};
static const Token *name_of_type(Arena *arena, const Item *item) {
    if (!(item->marks & (MARK_CLASS | MARK_ENUM)) ||
        (item->marks & (MARK_TEMPLATE | MARK_SPECIALIZATION | MARK_FRIEND)) || is_defined_out_of_scope(item))
        return NULL;
    const Token *body = find_token(item->begin, item->end, "{ =");
    TokenRefs names = declared_names(arena, item);
    if (!is(body, "{") || !names.count) return NULL;
    if (item->name && (item->name + 1 == body || is_any(item->name + 1, ": final"))) return item->name;
    if (names.items[0] < body)
        return item->marks & MARK_ENUM && is_any(names.items[0] + 1, "{ :") ? names.items[0] : NULL;
    const Token *last = names.items[names.count - 1];
    return (item->marks & MARK_ALIAS) && is_any(last - 1, "} )") && is(last + 1, ";") ? last : NULL;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// offsetof can't take a bit-field, a reference or from outside a member that is not public. The size stands for those.
static Strings plain_fields(Arena *arena, const Part *class, bool is_inside) {
    const Item *item = class->item;
    bool is_public = !is(find_token(item->specifiers, item->end, "struct union class"), "class");
    Strings fields = {0};
    if (!item->members.count || find_word(item->begin, item->members.items->begin, "virtual")) return fields;
    EACH(member, class->members) {
        const Item *field = member->item;
        if (is_any(field->begin, "public private protected")) is_public = is(field->begin, "public");
        if ((!is_public && !is_inside) || !is_data_member(member) || field->members.count ||
            (field->marks & MARK_ENUM) || find_token(field->begin, field->end, ": & &&") != field->end)
            continue;
        TokenRefs names = declared_names(arena, field);
        EACH(name, names) {
            if (*name != field->name) ADD(arena, &fields, token_string(arena, *name)); // struct Node *next;
        }
    }
    if (fields.count)
        qsort(fields.items, fields.count, sizeof *fields.items, compare_names); // the halves' orders may differ
    return fields;
}

static void add_offsets(Strings fields, const char *type, const char *scope, Text *expression) {
    EACH(name, fields)
        text_format(expression, ", offsetof(%s, %s), ::kjit::Offsets<decltype(%s%s)>::value", type, *name, scope,
                    *name);
}

const char *member_that_sums_offsets(Arena *arena, const Part *class) {
    const Item *item = class->item;
    bool is_templated =
        (item->marks | (class->owner ? class->owner->marks : 0)) & (MARK_TEMPLATE | MARK_SPECIALIZATION);
    Strings fields = is_templated && item->name ? plain_fields(arena, class, true) : (Strings){0};
    if (fields.count < 2) return "";
    Text code = text_new(arena);
    text_add(&code,
             "public: template <class = void> static constexpr unsigned long kjit_offsets() { return ::kjit::Digest<0");
    add_offsets(fields, token_string(arena, item->name), "", &code);
    text_add(&code, ">::value; }");
    return code.data;
}

// struct Config *Config;   A variable or function may hide a type's name, but not after its keyword.
static const char *elaborated(Arena *arena, const Item *item, const Token *name, const char *type) {
    if (name > find_token(item->begin, item->end, "{")) return type; // a typedef's
    const Token *keyword = find_token(item->begin, name, "struct union class enum");
    return arena_format(arena, "%s %s", token_string(arena, keyword), type);
}

static void add_scope(Arena *arena, Parts parts, const char *owner, LayoutFacts *facts) {
    bool is_public = true;
    EACH(part, parts) {
        const Item *item = part->item;
        if (part == parts.items && owner)
            is_public = !is(find_token(part->owner->begin, part->owner->end, "struct union class"), "class");
        if (is_any(item->begin, "public private protected")) is_public = is(item->begin, "public");
        if (!part->is_kept || part->form != FORM_WHOLE || item->kind != ITEM_OTHER || !is_public) continue;
        const char *scope = owner ? owner : arena_format(arena, "::%s", item->scope);
        const Token *name = name_of_type(arena, item);
        if (name) {
            const char *type = arena_format(arena, "%s%s", scope, token_string(arena, name));
            Text expression = text_new(arena);
            const char *spelt = elaborated(arena, item, name, type);
            text_format(&expression, "::kjit::Digest<sizeof(%s), alignof(%s)", spelt, spelt);
            add_offsets(plain_fields(arena, part, false), spelt, arena_format(arena, "%s::", type), &expression);
            text_add(&expression, ">::value");
            add_fact(arena, facts, name, type, expression.data);
            add_scope(arena, part->members, arena_format(arena, "%s::", type), facts);
        }
        bool is_variable =
            is_device_variable(item) && !owner && !(item->marks & (MARK_TEMPLATE | MARK_SPECIALIZATION | MARK_EXTERN));
        TokenRefs names = is_variable ? declared_names(arena, item) : (TokenRefs){0};
        EACH(variable, names) {
            const char *qualified = arena_format(arena, "%s%s", scope, token_string(arena, *variable));
            if (*variable != item->name)
                add_fact(arena, facts, *variable, qualified,
                         arena_format(arena, "::kjit::Layout<decltype(%s)>::value", qualified));
        }
    }
}

LayoutFacts list_layouts(const Half *half) {
    LayoutFacts facts = {0};
    add_scope(half->arena, half->parts, NULL, &facts);
    return facts;
}
