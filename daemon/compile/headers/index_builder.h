// State shared by the indexer's parts: reading the preprocessor's output (indexer.c) and filing declarations
// (filing.c).
#pragma once

#include "daemon/compile/headers/header_index.h"
#include "daemon/support/table.h"
#include "daemon/syntax/outline.h"

typedef struct {
    const char *path;
    uint32_t name;     // of one of PyTorch's, as an #include has it
    uint32_t provider; // of a foreign file: the header through which PyTorch's include it
    uint8_t flags, group;
} HeaderFile;

typedef struct {
    Arena *arena, *scratch; // the latter lasts for one call of file_items
    LIST(Declaration) declarations;
    LIST(IndexKey) keys;
    Text strings;
    Table interned, files, words, namespaces;
    Table types;
    Table inline_namespaces;
    Table first_places;   // by qualified name
    Table tensor_members; // by the names in their signatures
    Text empty_namespaces;
} IndexBuilder;

uint32_t intern(IndexBuilder *builder, const char *text);
uint32_t add_string(IndexBuilder *builder, const char *text);
size_t add_declaration(IndexBuilder *builder, Declaration declaration);
void add_key(IndexBuilder *builder, KeyKind kind, const void *name, size_t length, size_t place);
bool has_word(const IndexBuilder *builder, KeyKind kind, const char *name);
void add_word(IndexBuilder *builder, KeyKind kind, const Token *name);

// The items are whole: every namespace that they open, they close. The arena is for passing needs.
void file_items(IndexBuilder *builder, Arena *scratch, Items items);
