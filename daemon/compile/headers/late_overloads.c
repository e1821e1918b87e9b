#include "daemon/compile/headers/late_overloads.h"

#include "daemon/syntax/names.h"
#include "daemon/syntax/outline.h"

static const char INTEGERS[] =
    "size_t ssize_t ptrdiff_t int8_t int16_t int32_t int64_t uint uint8_t uint16_t uint32_t uint64_t";

typedef struct {
    Arena *arena;
    const HeaderIndex *index;
    Table classes, aliases; // the source's own
    Table scoped_classes;   // those so far in namespaces of its own, as "glm::vec"
    bool has_inline_namespace;
} Search;

static bool has_word(const Search *search, KeyKind kind, const Token *name) {
    return index_find(search->index, kind, name->text, name->length).count;
}

static bool is_in_own_namespace(const Search *search, const Item *item) {
    return *item->scope && !search->has_inline_namespace &&
           !index_find(search->index, KEY_NAMESPACE, item->scope, strcspn(item->scope, ":")).count;
}

static const char *scoped_name(const Search *search, const Item *item, const Token *name) {
    return arena_format(search->arena, "%s%.*s", item->scope, (int)name->length, name->text);
}

static bool is_template_parameter(const Item *item, const Token *name) {
    for (const Token *at = item->begin; at < item->specifiers; at++)
        if (same_text(at, name)) return true;
    return false;
}

// As against an attribute's macro, such as __restrict__ or C10_UNUSED.
static bool is_spelled_as_type(const Token *name) {
    if (name->length > 2 && !memcmp(name->text + name->length - 2, "__", 2)) return false;
    for (size_t i = 0; i < name->length; i++)
        if (name->text[i] >= 'a' && name->text[i] <= 'z') return true;
    return false;
}

// A class of the source's own, or a type of another library's, such as float4.
static bool is_unknown_to_core(const Search *search, const Item *item, const Token *name) {
    if (name->kind != TOKEN_NAME || is_template_parameter(item, name) || has_name(&search->aliases, name)) return false;
    if (name > item->begin && !is(name - 1, "::") && is(name + 1, "<") &&
        table_get(&search->scoped_classes, scoped_name(search, item, name)))
        return true;
    if (!has_word(search, KEY_CORE_WORD, name) && has_name(&search->classes, name)) return true;
    bool stands_as_type = name[1].kind == TOKEN_NAME || is_any(name + 1, "& && * <");
    return stands_as_type && is_spelled_as_type(name) && !has_word(search, KEY_CORE_WORD, name) &&
           !has_word(search, KEY_WORD, name);
}

static bool names_unknown_type(const Search *search, const Item *item, const Token *begin, const Token *end) {
    for (const Token *at = begin; at < end && !is_any(at, "{ : ="); at++)
        if (is_unknown_to_core(search, item, at)) return true;
    return false;
}

static bool needs_unknown_type(const Search *search, const Item *function) {
    Parameters parameters = parameters_in(search->arena, function->parameters);
    EACH(parameter, parameters) {
        if (!parameter->has_default && !parameter->is_pack &&
            names_unknown_type(search, function, parameter->begin, parameter->end))
            return true;
    }
    return false;
}

// Such as PyObject or FILE.
static bool is_global_type(const Search *search, const Token *name) {
    if (name->kind != TOKEN_NAME || is_any(name, INTEGERS)) return false;
    Matches matches = index_find(search->index, KEY_NAME, name->text, name->length);
    EACH(match, matches) {
        const Declaration *declaration = &search->index->declarations[match->place];
        if (!search->index->strings[declaration->scope] && !(declaration->flags & (IS_FUNCTION | IS_MACRO)))
            return true;
    }
    return has_name(&search->aliases, name) || is(name, "auto");
}

// A template finds a later function only in the namespaces of its arguments' types.
static bool may_share_namespace_with_argument(const Search *search, const Item *function) {
    const char *scope = function->scope;
    if (is_in_own_namespace(search, function)) return false;
    if (*scope && index_find(search->index, KEY_NAMESPACE, scope, strcspn(scope, ":")).count) return true;
    for (const Token *at = function->parameters, *end = closing_bracket(at); at < end; at++)
        if (is_global_type(search, at)) return true;
    return function->marks & MARK_TEMPLATE;
}

// An installed macro may declare what it is given.
static bool passes_overload_to_macro(const Search *search, const Item *item) {
    if (item->name != item->begin || !item->parameters) return false;
    for (const Token *at = item->parameters, *end = closing_bracket(at); at < end; at++)
        if (is(at, "operator") || (is(at + 1, "(") && has_word(search, KEY_CALLED, at))) return true;
    return false;
}

static bool may_be_found(const Search *search, const Item *item) {
    if (passes_overload_to_macro(search, item)) return true;
    if (item->marks & MARK_SPECIALIZATION) {
        const Token *end = item->parameters ? closing_bracket(item->parameters) : item->end;
        bool is_own_template =
            is_in_own_namespace(search, item) || (item->name && !has_word(search, KEY_CORE_WORD, item->name));
        return !is_own_template && !names_unknown_type(search, item, item->specifiers, end);
    }
    // namespace c10 { using mine::operator<<; }
    if (is(item->specifiers, "using") && !is_using_directive(item) &&
        find_token(item->begin, item->end, "=") == item->end)
        return find_word(item->begin, item->end, "operator") ||
               (*item->scope && !is_in_own_namespace(search, item) && has_word(search, KEY_CALLED, item->end - 2));
    // A qualified name defines what is declared already, and host code can't call device code.
    if (item->kind != ITEM_FUNCTION || (item->marks & MARK_INSTANTIATION) || declarator_start(item) != item->name ||
        ((item->marks & (MARK_GLOBAL | MARK_DEVICE)) && !(item->marks & MARK_HOST)))
        return false;
    // Before version 12, g++ finds later operators in any scope.
    bool is_in_reach = (item->marks & MARK_OPERATOR) ||
                       (has_word(search, KEY_CALLED, item->name) && may_share_namespace_with_argument(search, item));
    return is_in_reach && !needs_unknown_type(search, item);
}

const Token *find_late_overload(Arena *arena, const HeaderIndex *index, Tokens source) {
    Search search = {.arena = arena, .index = index};
    Items items;
    if (outline(arena, source, &items).why) return source.items;
    EACH(item, items) {
        search.has_inline_namespace |= item->kind == ITEM_BRACKET && is(item->begin, "inline");
        if (item->kind != ITEM_OTHER || !(item->marks & (MARK_CLASS | MARK_ENUM | MARK_ALIAS))) continue;
        TokenRefs names = declared_names(arena, item);
        EACH(name, names)
            add_names(arena, item->marks & MARK_ALIAS ? &search.aliases : &search.classes, *name, *name + 1);
    }
    EACH(item, items) {
        if (item->kind <= ITEM_OTHER && may_be_found(&search, item)) return item->begin;
        if (item->kind != ITEM_OTHER || (item->marks & (MARK_CLASS | MARK_ALIAS)) != MARK_CLASS ||
            !is_in_own_namespace(&search, item))
            continue;
        TokenRefs names = declared_names(arena, item);
        if (names.count) table_add(arena, &search.scoped_classes, scoped_name(&search, item, names.items[0]));
    }
    return NULL;
}
