// Decides which declarations of a source one half keeps, and in what form.
//
// A half gives each declaration a need and a form, and keep_reachable then follows names from what is always needed.
// The result means what the whole source means, or fails to compile, because:
//   1. If kept code has a name, every declaration of that name is kept in some form. So lookup finds what it would
//      have found: never another overload, an outer name or a primary template.
//   2. What can be used without being named (an operator, a constructor, a virtual function, a specialisation) is kept
//      whenever its class is.
//   3. A kept class keeps every base, data member and special function, so its layout and traits are unchanged.
//   4. A form other than FORM_WHOLE is a trap: code that really uses the declaration does not compile or link.
#pragma once

#include "daemon/syntax/names.h"
#include "daemon/syntax/outline.h"

typedef enum {
    NEED_NEVER,
    NEED_IF_NAMED,
    NEED_IF_KNOWN, // once the half has every class that its head names
    NEED_ALWAYS,
} Need;

typedef enum {
    FORM_WHOLE,
    FORM_STUB,       // a kernel's signature, with a body that launches it
    FORM_SIGNATURE,  // a function without its body; a type that this half lacks becomes kjit::Opaque
    FORM_INCOMPLETE, // a class without its definition
    FORM_TRAP,       // any other name, declared as something that no code can use
} Form;

typedef struct Part Part;
typedef LIST(Part) Parts;

struct Part {
    const Item *item, *owner; // the latter is the class that it is a member of, or NULL
    Need need;
    Form form;
    bool is_whole_if_named;
    const char *new_body; // of FORM_SIGNATURE
    bool is_kept;
    Parts members;
};

// What one half knows while it is sorted out.
typedef struct Half {
    Arena *arena;
    void (*judge)(struct Half *self, Part *part);                       // sets its need and form
    bool (*starts_foreign)(const struct Half *self, const Token *name); // a library's name that this half can't have
    Table names;                                                        // that kept code uses
    Table foreign_types; // the source's own, which are made of such names
    Table classes,
        light_names;      // all that the source declares: its classes, and its aliases, enumerations and constants
    Table dropped_names;  // of what is absent, or not whole
    Table probed_members; // that the heads of kept templates name, where a trap gives another overload and no error
    Parts parts;
} Half;

// `half->names` may start with names that are needed for other reasons.
void sort_out(Half *half, Items items);

bool mentions_foreign(const Half *half, const Token *begin, const Token *end);

// Gives a type, alias or variable a trap's form if it is made of foreign names. Returns whether it did.
bool trap_if_foreign(Half *half, Part *part);

// The class or variable template that the item specialises, or NULL.
const Token *specialized_name(Arena *arena, const Item *item);

// Such a function can be called without being named.
bool is_special_function(const Item *function, const Item *owner);
bool is_structor(const Item *function, const Item *owner);
bool is_defined_out_of_scope(const Item *item); // as "int Counter::next() {...}" is
bool is_data_member(const Part *part);
bool has_empty_body(const Item *function);
