// Decides which declarations of a source one half keeps, and copies their tokens.
#pragma once

#include "daemon/syntax/names.h"
#include "daemon/syntax/outline.h"

typedef enum { NEED_NEVER, NEED_IF_NAMED, NEED_ALWAYS } Need;

typedef struct Part Part;
typedef LIST(Part) Parts;

struct Part {
    const Item *item;
    Need need;
    const char *new_body; // replaces a function's body, if not NULL
    bool is_kept;
    Parts members;
};

// Sets a part's need and new body. The owner is the class that it is a member of, or NULL.
typedef void Judge(void *context, Part *part, const Item *owner);
Parts judge_items(Arena *arena, Items items, Judge *judge, void *context);

// Keeps what is always needed and what kept code names. `names` starts with any others, and ends with all that are
// used.
void keep_reachable(Arena *arena, Parts parts, Table *names);

// Adds the names of what was not kept.
void add_dropped_names(Arena *arena, Parts parts, Table *names);

typedef struct Copier {
    Arena *arena;
    Tokens out, left_out; // the latter has one token of each line of a gap
    void (*copy_run)(struct Copier *self, const Token *begin, const Token *end); // of tokens that are kept
    bool (*copy_part)(struct Copier *self, const Part *part); // returns false to have it copied in the usual way
} Copier;

void copy_parts(Copier *copier, Parts parts);
void copy_usually(Copier *copier, const Part *part);
void copy_as_is(Copier *copier, const Token *begin, const Token *end);

// Leaves tokens out, apart from the macro definitions among them.
void leave_gap(Copier *copier, const Token *begin, const Token *end);

// Adds code of our own on this token's line.
void insert_code(Copier *copier, const Token *place, const char *code);

// Such a function can be called without being named.
bool is_special_function(const Item *function, const Item *owner);
