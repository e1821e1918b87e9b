// An index of every declaration and macro in PyTorch's real headers (kjit/indexed_headers.h), preprocessed.
//
// It is one block: an IndexHeader, the sorted keys, the declarations in the headers' own order, then strings.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/syntax/token.h"

typedef enum { GROUP_CORE, GROUP_LIBTORCH, GROUP_PYTHON, GROUP_CUDA } HeaderGroup;

typedef enum {
    IS_PRECOMPILED = 1 << 0,
    IS_FOREIGN = 1 << 1, // not PyTorch's: its text is the name of the header to include
    IS_MACRO = 1 << 2,
    IS_FUNCTION = 1 << 3,
    IS_UNCONDITIONAL = 1 << 5, // it can matter without being named, as an operator on tensors does
    NEEDS_FULL = 1 << 6,       // it belongs to what the thin layer replaces
    WAITS_FOR_NAME = 1 << 4,   // having what it needs is not enough
} DeclarationFlag;

typedef struct {
    uint32_t text, opening, scope; // strings; the opening is of the namespaces around it, and the scope is "a::b::"
    uint8_t flags, group, closers;
    uint32_t file;     // a string: the name that includes its file, if that is one of PyTorch's
    uint32_t needs[2]; // places, or 0: it is of no use to code that has not these too
} Declaration;

typedef enum {
    KEY_NAME,      // what is declared with this name at namespace scope
    KEY_MEMBER,    // what a call of a core class's member needs
    KEY_ATTACHED,  // by a class's place: its operators, specialisations and members' definitions
    KEY_NAMESPACE, // by its last name: one declaration, then one for each namespace that it sees into, as `scope`
    KEY_FILE,      // by the name that includes it: a declaration with its group
    KEY_WORD,      // any name in PyTorch's code
    KEY_CORE_WORD, // any name in the core's code, whether PyTorch's or not
    KEY_CALLED,    // any that a template there calls without a qualifier
    KEY_CONDITION, // any name that an #if tests
    KEY_PRESET,    // a #define of PyTorch's that comes before any test or use of its name
} KeyKind;

typedef struct {
    uint64_t hash;
    uint64_t place;
} IndexKey;

typedef struct {
    uint64_t declaration_count, key_count;
    uint64_t is_thin;    // kjit/thin.h stands in for pybind11 and torch::Library
    uint64_t core_text;  // what the precompiled header holds after lean_core.h
    uint64_t layer_text; // what follows that in a core with autograd
} IndexHeader;

typedef struct {
    IndexHeader *header;
    Declaration *declarations;
    IndexKey *keys;
    const char *strings;
} HeaderIndex;

typedef struct {
    const IndexKey *items;
    size_t count;
} Matches;

uint64_t index_hash(KeyKind kind, const void *name, size_t length);
HeaderIndex index_view(Bytes block);
Matches index_find(const HeaderIndex *index, KeyKind kind, const void *name, size_t length);

static inline bool index_has(const HeaderIndex *index, KeyKind kind, const char *name) {
    return index_find(index, kind, name, strlen(name)).count;
}

// What comes before the excerpt, besides kjit/lean_core.h.
typedef struct {
    const char *macros;   // a run of #define and #undef lines
    const char *includes; // a run of #include lines, of real headers
    bool is_thin;
    bool has_autograd; // all that torch::autograd::Function reaches, as a layer over the rest
} Core;
static const Core COMMON_CORE = {"", "", true};

// The index of the headers as they are after that core.
bool load_index(Task *task, const Project *project, const HostFlags *flags, const Core *core, HeaderIndex *out);
