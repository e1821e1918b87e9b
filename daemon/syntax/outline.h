// Finds the declarations in preprocessed CUDA C++, without knowing which names are types.
#pragma once

#include "daemon/syntax/preprocess.h"

typedef enum {
    ITEM_FUNCTION, // with or without a body; "T x(1);" looks the same
    ITEM_OTHER,    // a type, alias, variable or assertion
    ITEM_BRACKET,  // the opening or closing of a namespace or an extern "C" block
    ITEM_DIRECTIVE,
} ItemKind;

typedef enum {
    MARK_GLOBAL = 1 << 0,
    MARK_DEVICE = 1 << 1,
    MARK_HOST = 1 << 2,
    MARK_CONSTANT = 1 << 3,
    MARK_SHARED = 1 << 4,
    MARK_MANAGED = 1 << 5,
    MARK_CONSTEXPR = 1 << 6,
    MARK_CONST = 1 << 7,
    MARK_STATIC = 1 << 8,
    MARK_EXTERN = 1 << 9,
    MARK_INLINE = 1 << 10,
    MARK_ALIAS = 1 << 11, // typedef, using, or a namespace's alias
    MARK_CLASS = 1 << 12,
    MARK_ENUM = 1 << 13,
    MARK_FRIEND = 1 << 14,
    MARK_OPERATOR = 1 << 15,
    MARK_TEMPLATE = 1 << 16,
    MARK_SPECIALIZATION = 1 << 17,
    MARK_INSTANTIATION = 1 << 18,
} Mark;

typedef struct Item Item;
typedef LIST(Item) Items;

struct Item {
    ItemKind kind;
    unsigned marks;
    const char *scope;                // the enclosing namespaces, as "a::b::", without anonymous ones
    const Token *begin, *end;         // end is one past the last
    const Token *template_parameters; // the "<" of the last template header
    const Token *specifiers;          // the first token after template headers and linkage
    const Token *name;                // a function's or class's own name
    const Token *parameters;          // a function's "("
    const Token *body;                // a function's "{", or the ":" before its member initialisers
    Items members;
};

Reason outline(Arena *arena, Tokens tokens, Items *out);

typedef struct {
    const Token *begin, *end; // without a default value
    const Token *name;        // NULL when it has none
    bool is_pack, has_default;
} Parameter;
typedef LIST(Parameter) Parameters;

// The parameters between a "(" or "<" and its partner.
Parameters parameters_in(Arena *arena, const Token *opening);

// A function's name as written, with its qualifiers and any template arguments.
const Token *declarator_start(const Item *function);

// An item's name with its namespaces.
const char *qualified_name(Arena *arena, const Item *item, const Token *name);

typedef LIST(const Token *) TokenRefs;

// The names that an item declares at its own scope.
TokenRefs declared_names(Arena *arena, const Item *item);

// The token after the attribute at `token`, or `token` itself when there is none.
const Token *skip_attribute(const Token *token);

static inline bool is_kernel(const Item *item) { return item->kind == ITEM_FUNCTION && (item->marks & MARK_GLOBAL); }
bool is_device_variable(const Item *item);
static inline bool is_using_directive(const Item *item) {
    return is(item->specifiers, "using") && is(item->specifiers + 1, "namespace");
}
