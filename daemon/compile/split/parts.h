// Decides which declarations of a source one half keeps, and in what form.
//
// A half gives each declaration a need and a form, and keep_reachable then follows names from what is always needed.
// The result means what the whole source means, or fails to compile, or is declined, because:
//   1. Only what is reached by its name alone may be absent: a function of the other side, a variable, an alias, a
//   class.
//   2. If kept code has a name, every declaration of that name is kept in some form. So lookup finds what it would
//      have found: never another overload or an outer name.
//   3. What is found without being named is whole: each specialisation, and each function that can run on this side.
//   4. A kept class keeps every base, data member and special function, so its layout and traits are unchanged.
//   5. A form other than FORM_WHOLE is a trap: code that really uses the declaration does not compile or link.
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
    FORM_IMPOSSIBLE, // it has names that this half lacks, and no trap would do: if it is needed, the file is declined
} Form;

typedef struct Part Part;
typedef LIST(Part) Parts;

struct Part {
    const Item *item, *owner; // the latter is the class that it is a member of, or NULL
    Need need;
    Form form;
    const char *new_body; // of FORM_SIGNATURE
    bool is_kept;
    Parts members;
};

// What one half knows while it is sorted out.
typedef struct Half {
    Arena *arena;
    void (*judge)(struct Half *self, Part *part);                       // sets its need and form
    bool (*starts_foreign)(const struct Half *self, const Token *name); // a library's name that this half can't have
    const char *absent_namespaces;                                      // of which it has no header at all
    unsigned own_functions; // marks of those that run on this side, though their bodies may be foreign
    Table names, called;    // that kept code uses; and puts before ( or <
    Table foreign_types;    // the source's own, which are made of such names
    Table classes,
        light_names;      // all that the source declares: its classes, and its aliases, enumerations and constants
    Table dropped_names;  // of what is absent, or not whole
    Table probed_members; // that the heads of kept templates name, where a trap gives another overload and no error
    const Token *probes_code, *probes_size; // a template's head that may ask if an expression or a sizeof is valid
    Parts parts;
    Reason reason; // why the source can't be split
} Half;

// `half->names` may start with names that are needed for other reasons.
void sort_out(Half *half, Items items);

bool mentions_foreign(const Half *half, const Token *begin, const Token *end);

// Gives a type, alias or variable a trap's form if it is made of foreign names. Returns whether it did.
bool trap_if_foreign(Half *half, Part *part);

// Of a class, a variable or a static member, in full or in part.
bool is_specialization(Arena *arena, const Item *item);
Need need_of_specialization(const Half *half, const Item *item);

// Whether the function has a parameter for which only host code has an argument, so that no kernel's call chooses it.
bool takes_tensor(Arena *arena, const Item *function);

// Such a function can be called without being named.
bool is_special_function(const Item *function, const Item *owner);
bool is_structor(const Item *function, const Item *owner);
bool is_defined_out_of_scope(const Item *item); // as "int Counter::next() {...}" is
bool is_data_member(const Part *part);
bool has_empty_body(const Item *function);

// Keeps the first reason that has a place.
static inline void give_reason(Reason *reason, const Token *at, const char *why) {
    if (at && !reason->why) *reason = because_of(at, why);
}
