// Decides under which keys each declaration of the real headers is found.
#include "daemon/compile/headers/index_builder.h"
#include "daemon/syntax/printer.h"

// Found through their arguments, by code that never names them.
static const char FOUND_BY_ARGUMENT[] = "swap hash_value begin end iter_move iter_swap";
// Where lookup finds an operator or a specialisation for the core's types.
static const char CORE_SCOPES[] = "std:: at:: c10:: caffe2:: torch:: c10::detail:: c10::impl:: at::detail::";

typedef struct {
    const char *opening, *scope;
    uint8_t closers;
} Nesting;

uint32_t add_string(IndexBuilder *builder, const char *text) {
    uint32_t offset = (uint32_t)builder->strings.size;
    text_add_bytes(&builder->strings, text, strlen(text) + 1);
    return offset;
}

static void put_number(IndexBuilder *builder, Table *table, const char *key, size_t length, size_t number) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    table_put(builder->arena, table, arena_copy(builder->arena, key, length), length, (void *)(number + 1));
}

uint32_t intern(IndexBuilder *builder, const char *text) {
    size_t known = (size_t)table_get(&builder->interned, text);
    if (known) return (uint32_t)(known - 1);
    put_number(builder, &builder->interned, text, strlen(text), builder->strings.size);
    return add_string(builder, text);
}

size_t add_declaration(IndexBuilder *builder, Declaration declaration) {
    PUSH(builder->arena, &builder->declarations, declaration);
    return builder->declarations.count - 1;
}

void add_key(IndexBuilder *builder, KeyKind kind, const void *name, size_t length, size_t place) {
    PUSH(builder->arena, &builder->keys, (IndexKey){index_hash(kind, name, length), place});
}

bool has_word(const IndexBuilder *builder, KeyKind kind, const char *name) {
    uint64_t hash = index_hash(kind, name, strlen(name));
    return table_find(&builder->words, (const char *)&hash, sizeof hash);
}

void add_word(IndexBuilder *builder, KeyKind kind, const Token *name) {
    uint64_t hash = index_hash(kind, name->text, name->length);
    if (table_find(&builder->words, (const char *)&hash, sizeof hash)) return;
    put_number(builder, &builder->words, (const char *)&hash, sizeof hash, 0);
    add_key(builder, kind, name->text, name->length, 0);
}

static void let_see(IndexBuilder *builder, const char *space, const char *seen) {
    size_t place = add_declaration(builder, (Declaration){.scope = intern(builder, seen), .flags = IS_PRECOMPILED});
    add_key(builder, KEY_NAMESPACE, space, strlen(space), place);
}

static const char *last_component(Arena *arena, const char *scope) {
    Strings parts = strings_split(arena, scope, ':');
    return parts.count ? parts.items[parts.count - 1] : "";
}

static Nesting enter(IndexBuilder *builder, Nesting outer, const Item *item, const HeaderFile *file) {
    Nesting inner = {
        arena_format(builder->scratch, "%s%s ", outer.opening, spell(builder->scratch, item->begin, item->end)),
        outer.scope, (uint8_t)(outer.closers + 1)};
    if (is(item->begin, "inline"))
        put_number(builder, &builder->inline_namespaces, item->begin[2].text, item->begin[2].length, 0);
    for (const Token *at = item->begin + 1; is(item->begin, "namespace") && at < item->end;) {
        const Token *next = skip_attribute(at);
        if (next == at && at->kind == TOKEN_NAME && !table_find(&builder->inline_namespaces, at->text, at->length)) {
            const char *name = token_string(builder->scratch, at);
            inner.scope = arena_format(builder->scratch, "%s%s::", inner.scope, name);
            if (!table_get(&builder->namespaces, name)) let_see(builder, name, name);
            if (!table_get(&builder->namespaces, name)) put_number(builder, &builder->namespaces, name, at->length, 0);
        }
        at = next == at ? at + 1 : next;
    }
    if (!file->flags && inner.scope != outer.scope && !table_get(&builder->namespaces, inner.scope)) {
        put_number(builder, &builder->namespaces, inner.scope, strlen(inner.scope), 0);
        text_format(&builder->empty_namespaces, "%s%.*s\n", inner.opening, inner.closers, "}}}}}}}}}}}}}}}}");
    }
    return inner;
}

// The end of the part that tells one overload or specialisation from another.
static const Token *end_of_head(const Item *item) {
    if (item->body) return item->body;
    const Token *at = item->specifiers;
    while (at < item->end && !is(at, "{") && !(item->kind == ITEM_OTHER && is_any(at, ": ="))) at++;
    return at;
}

// A class, or an alias that stands for one.
typedef struct {
    size_t place;         // of its definition, or 0 while that is yet to come
    LIST(size_t) waiting; // what will be attached to it
} Type;

// Namespaces go by their last name.
static const char *type_key(Arena *arena, const char *space, const Token *name) {
    return arena_format(arena, "%s::%.*s", space, (int)name->length, name->text);
}

static Type *declare_type(IndexBuilder *builder, const char *scope, const Token *name) {
    const char *key = type_key(builder->arena, last_component(builder->scratch, scope), name);
    Type *type = table_get(&builder->types, key);
    if (!type) table_put(builder->arena, &builder->types, key, strlen(key), type = NEW(builder->arena, Type));
    return type;
}

// The class outside the core that this name means in this scope, or NULL.
static Type *later_type(const IndexBuilder *builder, const Item *item, const Token *name, const char *scope) {
    Arena *arena = builder->scratch;
    bool is_qualified = name - item->begin >= 2 && is(name - 1, "::");
    Strings spaces = strings_split(arena, "c10 at", ' ');
    if (!is_qualified)
        strings_extend(arena, &spaces, strings_split(arena, scope, ':'));
    else if (is_any(name - 2, "at c10 torch"))
        ADD(arena, &spaces, token_string(arena, name - 2));
    else
        spaces = strings_split(arena, token_string(arena, name - 2), ' ');
    for (size_t i = spaces.count; i--;) {
        Type *type = table_get(&builder->types, type_key(arena, spaces.items[i], name));
        if (type) return type->place && (builder->declarations.items[type->place].flags & IS_PRECOMPILED) ? NULL : type;
    }
    return NULL;
}

// A class that is only tested for, as in enable_if, says nothing of what a declaration is for.
static const Token *next_in_head(const Token *at) {
    if (is(at, "decltype") && is(at + 1, "(")) return closing_bracket(at + 1);
    bool is_test = is_any(at, "enable_if enable_if_t void_t conditional conditional_t") && is(at + 1, "<") &&
                   closing_angle(at + 1);
    return is_test ? closing_angle(at + 1) : at + 1;
}

// In "enable_if_t<std::is_base_of_v<a::Base, T>>", the base: without that class, the test can't pass. Otherwise `at`.
static const Token *required_base_or_self(const Token *at) {
    if (!is_any(at, "enable_if enable_if_t") || !is(at + 1, "<") || !is(at + 2, "std") || !is(at + 3, "::") ||
        !is(at + 4, "is_base_of_v") || !is(at + 5, "<"))
        return at;
    const Token *closing = closing_angle(at + 5), *end = at + 6;
    while (end->kind == TOKEN_NAME || is(end, "::")) end++;
    return closing && is_any(closing + 1, "> ,") && is(end, ",") ? end - 1 : at;
}

static const Token *start_of_head(const Item *item) {
    return item->parameters && !(item->marks & MARK_SPECIALIZATION) ? item->parameters : item->specifiers;
}

static bool may_name_class(const Item *item, const Token *name) {
    for (const Token *at = item->begin + 1; at < item->specifiers; at++)
        if (same_text(at, name) && is_any(at - 1, "class typename ...")) return false; // a template's parameter
    return name->kind == TOKEN_NAME && name != item->name;
}

static Type *latest_type(const IndexBuilder *builder, const Item *item, const Token *begin, const Token *end,
                         const char *scope) {
    Type *latest = NULL;
    for (const Token *at = begin; at < end; at = next_in_head(at)) {
        const Token *name = required_base_or_self(at);
        Type *type = may_name_class(item, name) ? later_type(builder, item, name, scope) : NULL;
        if (type && (!latest || type->place - 1 > latest->place - 1)) latest = type; // 0 is later than any
    }
    return latest;
}

// In "Owner<T>::name" or "Owner::~name", the owner; or NULL.
static const Token *qualifier_of(const Item *item, const Token *name) {
    const Token *at = name - (name > item->begin && is(name - 1, "~"));
    if (at - item->begin < 2 || !is(at - 1, "::") || (item->marks & MARK_ALIAS)) return NULL;
    const Token *opening = is(at - 2, ">") ? opening_bracket(at - 2, item->begin + 1) : at - 1;
    return opening && opening[-1].kind == TOKEN_NAME ? opening - 1 : NULL;
}

static bool defines_type(const Item *item) {
    if (!(item->marks & (MARK_CLASS | MARK_ENUM)) || (item->marks & (MARK_SPECIALIZATION | MARK_ALIAS))) return false;
    return is(item->end - 2, "}");
}

// A tensor's methods take and give classes that the core only declares, such as TensorIndex.
static void note_tensor_members(IndexBuilder *builder, const Item *tensor) {
    EACH(member, tensor->members) {
        if (member->kind != ITEM_FUNCTION) continue;
        for (const Token *at = member->specifiers, *end = end_of_head(member); at < end; at++) {
            if (at->kind != TOKEN_NAME || *at->text < 'A' || *at->text > 'Z') continue;
            Strings *users = table_find(&builder->tensor_members, at->text, at->length);
            if (!users) {
                users = NEW(builder->arena, Strings);
                table_put(builder->arena, &builder->tensor_members, token_string(builder->arena, at), at->length,
                          users);
            }
            ADD(builder->arena, users, token_string(builder->arena, member->name));
        }
    }
}

static void attach(IndexBuilder *builder, size_t place, size_t needed) {
    uint32_t *needs = builder->declarations.items[place].needs;
    needs[needs[0] != 0] = (uint32_t)needed;
    add_key(builder, KEY_ATTACHED, &needed, sizeof needed, place);
}

static void define_type(IndexBuilder *builder, const Item *item, const Token *name, const char *scope, size_t place) {
    Type *type = declare_type(builder, scope, name);
    type->place = place;
    EACH(waiter, type->waiting) attach(builder, *waiter, place);
    type->waiting.count = 0;
    const Strings *users = table_find(&builder->tensor_members, name->text, name->length);
    if (builder->declarations.items[place].flags & IS_PRECOMPILED) {
        if (is_any(name, "Tensor TensorBase")) note_tensor_members(builder, item);
    } else if (users && one_of(scope, "c10:: at:: at::indexing::")) {
        EACH(user, *users) add_key(builder, KEY_MEMBER, *user, strlen(*user), place);
    }
}

// Returns false when the head mentions no class from outside the core.
static bool attach_to_head(IndexBuilder *builder, const Item *item, const char *scope, size_t place) {
    Type *type = latest_type(builder, item, start_of_head(item), end_of_head(item), scope);
    if (type && type->place) attach(builder, place, type->place);
    if (type && !type->place) PUSH(builder->arena, &type->waiting, place);
    return type;
}

// Returns whether the declaration should also be found by its name. `first` is the first with its qualified name.
static bool file_by_need(IndexBuilder *builder, const Item *item, const Token *name, const Token *owner,
                         const char *scope, size_t place, size_t first) {
    Declaration *declaration = &builder->declarations.items[place];
    bool is_operator = item->marks & MARK_OPERATOR, is_function = item->kind == ITEM_FUNCTION;
    bool is_hook = is_function && !owner && is_any(name, FOUND_BY_ARGUMENT),
         is_specialization = item->marks & MARK_SPECIALIZATION;
    const Type *class = owner ? later_type(builder, item, owner, scope) : NULL;
    size_t home = class ? class->place : 0;
    if (is_specialization && !owner && first != place && !(builder->declarations.items[first].flags & IS_PRECOMPILED))
        home = first;
    if (home) attach(builder, place, home);
    if (home && is_specialization) attach_to_head(builder, item, scope, place);
    if (home) return false;
    if (owner && is_function && !is_operator && !is_specialization && !same_text(owner, name)) {
        add_key(builder, KEY_MEMBER, name->text, name->length, place);
        return true;
    }
    if (!is_operator && !is_hook && !is_specialization) {
        // With one parameter, an overload for a class that the code lacks can't be a better match than another.
        bool is_unary_overload =
            is_function && first != place && parameters_in(builder->arena, item->parameters).count == 1;
        const Type *type = is_unary_overload
                               ? latest_type(builder, item, item->parameters, closing_bracket(item->parameters), scope)
                               : NULL;
        if (type && type->place) attach(builder, place, type->place);
        if (type && type->place) declaration->flags |= WAITS_FOR_NAME;
        return true;
    }
    if (attach_to_head(builder, item, scope, place)) return false;
    if (!*scope || one_of(scope, CORE_SCOPES)) declaration->flags |= IS_UNCONDITIONAL;
    if (is_operator) { // it comes with a using-directive for its namespace
        const char *space = last_component(builder->arena, scope);
        add_key(builder, KEY_MEMBER, space, strlen(space), place);
    }
    return !is_operator;
}

static size_t first_place(IndexBuilder *builder, const char *scope, const Token *name, size_t place) {
    const char *qualified = arena_format(builder->scratch, "%s%.*s", scope, (int)name->length, name->text);
    size_t known = (size_t)table_get(&builder->first_places, qualified);
    if (!known) put_number(builder, &builder->first_places, qualified, strlen(qualified), place);
    return known ? known - 1 : place;
}

static size_t add_item(IndexBuilder *builder, const Item *item, Nesting nesting, const HeaderFile *file) {
    Declaration declaration = {.text = file->provider,
                               .scope = intern(builder, nesting.scope),
                               .file = file->name,
                               .flags = file->flags,
                               .group = file->group,
                               .closers = nesting.closers};
    if (item->kind == ITEM_FUNCTION) declaration.flags |= IS_FUNCTION;
    if (!file->flags) {
        Printer printer;
        printer_start(&printer, builder->scratch);
        print_tokens(&printer, item->begin, item->end);
        declaration.text = add_string(builder, printer.text.data);
        declaration.opening = intern(builder, nesting.opening);
    }
    return add_declaration(builder, declaration);
}

static void file_type(IndexBuilder *builder, const Item *item, const Token *name, const char *scope, size_t place) {
    bool is_definition = defines_type(item);
    if (is_definition) define_type(builder, item, name, scope, place);
    if (item->marks & MARK_ALIAS) {
        const Type *aliased = latest_type(builder, item, item->specifiers, item->end, scope);
        const char *key = type_key(builder->arena, last_component(builder->scratch, scope), name);
        bool is_computed = is(item->end - 2, "type") || is(item->end - 2, "value");
        if (aliased && !is_computed) table_put(builder->arena, &builder->types, key, strlen(key), aliased);
        return;
    }
    if (!is_definition && name != item->end - 2) return;
    declare_type(builder, scope, name);
    // Templates between a class's declaration and its definition in the same file may need it whole.
    size_t first = first_place(builder, arena_format(builder->scratch, "%s %s", name->file, scope), name, place);
    if (first != place) add_key(builder, KEY_ATTACHED, &first, sizeof first, place);
}

static void file_item(IndexBuilder *builder, const Item *item, Nesting nesting, const HeaderFile *file) {
    if (is_using_directive(item)) {
        let_see(builder, last_component(builder->scratch, nesting.scope),
                token_string(builder->scratch, item->end - 2));
        size_t place = add_item(builder, item, nesting, file);
        if (!file->flags) builder->declarations.items[place].flags |= IS_UNCONDITIONAL;
        return;
    }
    TokenRefs names = declared_names(builder->scratch, item);
    if (!names.count || (item->marks & MARK_INSTANTIATION)) return;
    const Token *name = names.items[0], *owner = qualifier_of(item, name);
    if (is(item->specifiers, "namespace"))
        let_see(builder, token_string(builder->scratch, name), token_string(builder->scratch, item->end - 2));
    if (owner && table_find(&builder->namespaces, owner->text, owner->length)) {
        nesting.scope = arena_format(builder->scratch, "%s%s::", nesting.scope, token_string(builder->scratch, owner));
        owner = NULL;
    }
    size_t place = add_item(builder, item, nesting, file);
    if (!(file->flags & (IS_FOREIGN | NEEDS_FULL)) && (item->marks & (MARK_CLASS | MARK_ENUM | MARK_ALIAS)))
        file_type(builder, item, name, nesting.scope, place);
    size_t first = file->flags & IS_FOREIGN ? place : first_place(builder, nesting.scope, name, place);
    bool is_named = file->flags ? !owner && !(item->marks & (MARK_OPERATOR | MARK_SPECIALIZATION))
                                : file_by_need(builder, item, name, owner, nesting.scope, place, first);
    // struct Storage;   Once a class is declared, one of Python's headers adds nothing by declaring it again.
    if ((file->flags & NEEDS_FULL) && first != place && (item->marks & MARK_CLASS) && name == item->end - 2 &&
        item->specifiers + 1 == name)
        return;
    if (is_named)
        EACH(each, names) add_key(builder, KEY_NAME, (*each)->text, (*each)->length, place);
}

void file_items(IndexBuilder *builder, Arena *scratch, Items items) {
    LIST(Nesting) nestings = {0};
    builder->scratch = scratch;
    PUSH(builder->scratch, &nestings, (Nesting){"", "", 0});
    EACH(item, items) {
        const HeaderFile *file = table_get(&builder->files, item->begin->file);
        Nesting nesting = nestings.items[nestings.count - 1];
        if (item->kind == ITEM_BRACKET && is(item->begin, "}"))
            nestings.count--;
        else if (item->kind == ITEM_BRACKET)
            PUSH(builder->scratch, &nestings, enter(builder, nesting, item, file));
        else if (item->kind != ITEM_DIRECTIVE)
            file_item(builder, item, nesting, file);
    }
}
