#include "daemon/device/ptx_slices.h"

#include <ctype.h>

#include "daemon/support/table.h"
#include "daemon/syntax/symbols.h"

// The tables and strings that the compiler and cuRAND make. Nothing writes them, so each module may have a copy.
static const char CONSTANTS[] =
    "$str __unnamed_ __const_ __const$ __cudart_ precalc_xorwow_ mrg32k3a __cr_lgamma_table";
// Their variables are empty objects, such as cute::_.
static const char LIBRARIES[] = "cuda:: thrust:: cub:: std:: cute::";

typedef struct Symbol {
    const char *name;
    bool is_kernel, is_function, is_variable;
    bool is_shared; // in itself, whatever it names
    LIST(const struct Symbol *) named;
} Symbol;

typedef struct {
    const char *start, *end;
    Symbol *symbol; // `everywhere` for what every slice has
} Statement;

struct PtxModule {
    LIST(Statement) statements;
    Table symbols;
    Symbol everywhere;
};

typedef struct {
    const char *text;
    size_t length;
} Word;

static bool is_word(Word word, const char *list) { return word_in_list(word.text, word.length, list); }
static bool is_word_character(char c) { return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%'; }

// A name, a number, a directive, a string or a mark. Empty at the end.
static Word next_word(const char **at) {
    const char *start = *at + strspn(*at, " \t\r\n");
    while (starts_with(start, "//") || starts_with(start, "/*")) {
        const char *end = start[1] == '/' ? NULL : strstr(start + 2, "*/");
        start = end ? end + 2 : strchrnul(start, '\n');
        start += strspn(start, " \t\r\n");
    }
    const char *end = start + (*start != '\0');
    if (*start == '"') {
        end += strcspn(end, "\"\n");
        end += *end == '"';
    } else if (*start == '.' || is_word_character(*start)) {
        while (is_word_character(*end)) end++;
    }
    *at = end;
    return (Word){start, (size_t)(end - start)};
}

static bool is_name(Word word) { return isalpha((unsigned char)*word.text) || *word.text == '_' || *word.text == '$'; }

static bool is_constant(Arena *arena, const char *symbol) {
    if (starts_with_any(symbol, CONSTANTS)) return true;
    const char *name = demangle(arena, symbol), *after_file = strstr(name, "::");
    if (starts_with(name, "_INTERNAL_") && after_file) name = after_file + 2;
    return !starts_with(symbol, "_ZZ") && starts_with_any(name, LIBRARIES);
}

static Symbol *declare(Arena *arena, PtxModule *module, Word name, Symbol kind) {
    Symbol *symbol = table_find(&module->symbols, name.text, name.length);
    if (symbol) return symbol;
    *(symbol = NEW(arena, Symbol)) = kind;
    symbol->name = arena_copy(arena, name.text, name.length);
    symbol->is_shared = kind.is_variable && !is_constant(arena, symbol->name);
    table_put(arena, &module->symbols, name.text, name.length, symbol);
    return symbol;
}

// Dynamic shared memory is one array under all of its names, so every slice has them all.
static Symbol *read_head(Arena *arena, PtxModule *module, const char **at) {
    Symbol kind = {0};
    bool is_extern = false, is_named = false;
    for (int depth = 0;;) {
        const char *before = *at;
        Word word = next_word(at);
        if (!word.length || strchr(";{", *word.text)) {
            *at = before;
            return &module->everywhere;
        }
        depth += (*word.text == '(') - (*word.text == ')');
        is_extern |= is_word(word, ".extern");
        kind.is_kernel |= is_word(word, ".entry");
        kind.is_function |= is_word(word, ".entry .func");
        kind.is_variable |= is_word(word, ".global .const");
        is_named |= kind.is_function || kind.is_variable || (is_word(word, ".shared") && !is_extern);
        if (is_named && !depth && is_name(word)) return declare(arena, module, word, kind);
    }
}

// PTX declares a name before any use of it. A function that is named outside a call has its address taken.
static void read_rest(Arena *arena, const PtxModule *module, Symbol *owner, const char **at) {
    bool is_in_call = false;
    int depth = 0;
    for (Word word, previous = {"", 0}; (word = next_word(at)).length; previous = word) {
        const Symbol *named = is_name(word) ? table_find(&module->symbols, word.text, word.length) : NULL;
        if (named) PUSH(arena, &owner->named, named);
        owner->is_shared |= named && named->is_function && !is_in_call;
        owner->is_shared |= starts_with(word.text, ".callprototype") || starts_with(word.text, ".calltargets");
        is_in_call = *word.text != ';' && (is_in_call || (word.length == 4 && starts_with(word.text, "call")));
        depth += (*word.text == '{') - (*word.text == '}');
        bool ends_pragma = owner->is_function && *previous.text == '"';
        if (!depth && (*word.text == ';' ? !ends_pragma : *word.text == '}' && !owner->is_variable)) return;
    }
}

const PtxModule *read_ptx_module(Arena *arena, Bytes ptx) {
    PtxModule *module = NEW(arena, PtxModule);
    for (const char *at = ptx.data, *start = at; *at; start = at) {
        Symbol *symbol = &module->everywhere;
        if (is_word(next_word(&at), ".version .target .address_size .file")) {
            at = strchrnul(at, '\n');
        } else {
            at = start;
            symbol = read_head(arena, module, &at);
            read_rest(arena, module, symbol, &at);
        }
        PUSH(arena, &module->statements, (Statement){start, at, symbol});
    }
    return module;
}

Bytes slice_of(Arena *arena, const PtxModule *module, Strings symbols) {
    LIST(const Symbol *) reached = {0};
    Table seen = {0};
    PUSH(arena, &reached, &module->everywhere);
    EACH(name, symbols) {
        const Symbol *symbol = table_get(&module->symbols, *name);
        if (!symbol) return (Bytes){0};
        PUSH(arena, &reached, symbol);
        table_add(arena, &seen, symbol->name);
    }
    for (size_t i = 0; i < reached.count; i++) {
        if (reached.items[i]->is_shared) return (Bytes){0};
        EACH(named, reached.items[i]->named) {
            if (table_get(&seen, (*named)->name)) continue;
            table_add(arena, &seen, (*named)->name);
            PUSH(arena, &reached, *named);
        }
    }
    Text slice = text_new(arena);
    EACH(statement, module->statements) {
        if (!statement->symbol->name || table_get(&seen, statement->symbol->name))
            text_add_bytes(&slice, statement->start, (size_t)(statement->end - statement->start));
    }
    return text_bytes(&slice);
}

static Strings names_in(Arena *arena, const PtxModule *module, bool with_kernels) {
    Strings names = {0};
    Table seen = {0};
    EACH(statement, module->statements) {
        const Symbol *symbol = statement->symbol;
        if (!(symbol->is_variable || (symbol->is_kernel && with_kernels)) || table_get(&seen, symbol->name)) continue;
        table_add(arena, &seen, symbol->name);
        ADD(arena, &names, symbol->name);
    }
    return names;
}

Strings variables_of_module(Arena *arena, const PtxModule *module) { return names_in(arena, module, false); }
Strings symbols_of_module(Arena *arena, const PtxModule *module) { return names_in(arena, module, true); }
