#include "daemon/extension/check/ptx.h"

#include <ctype.h>
#include <stdlib.h>

#include "daemon/syntax/symbols.h"

// Directives that end with their line, not with a semicolon, and say nothing of what the code does.
static const char LINE_DIRECTIVES[] = ".version .target .address_size .file .loc";

static bool is_in_word(char c) { return isalnum((unsigned char)c) || (c && strchr("_$%.", c)); }
static bool is_name(const char *word) { return isalpha((unsigned char)*word) || (*word && strchr("_$%", *word)); }

// A word keeps its dots and double colons, as in "ld.shared::cta.f32".
static size_t word_length(const char *at) {
    if (*at == '"') return at[1 + strcspn(at + 1, "\"")] ? 2 + strcspn(at + 1, "\"") : 1;
    size_t length = 0;
    while (is_in_word(at[length]) || (length && starts_with(at + length, "::"))) length += at[length] == ':' ? 2 : 1;
    return length ? length : 1;
}

static Strings split_words(Arena *arena, const char *at) {
    Strings words = {0};
    while (*(at += strspn(at, " \t\r\n"))) {
        size_t length = word_length(at);
        if (starts_with(at, "//") || word_in_list(at, length, LINE_DIRECTIVES))
            length = strcspn(at, "\n");
        else if (starts_with(at, "/*") && strstr(at + 2, "*/"))
            length = (size_t)(strstr(at + 2, "*/") + 2 - at);
        else
            ADD(arena, &words, arena_copy(arena, at, length));
        at += length;
    }
    return words;
}

// Reads up to the semicolon or the body's brace that ends it. Its symbol is its first name outside parentheses.
static PtxItem read_item(const char **first, const char **end) {
    PtxItem item = {.kind = PTX_VARIABLE, .is_defined = true};
    const char **at = first;
    for (int depth = 0; at < end;) {
        const char *word = *at++;
        depth += (*word == '{' || *word == '(') - (*word == '}' || *word == ')');
        if (!item.symbol && one_of(word, ".entry .func")) item.kind = word[1] == 'e' ? PTX_KERNEL : PTX_FUNCTION;
        if (!item.symbol && !depth && is_name(word)) item.symbol = word;
        if (depth) continue;
        if (*word == '}' && (item.kind != PTX_VARIABLE || equal(*first, ".section"))) break;
        if (*word != ';') continue;
        item.is_defined = item.kind == PTX_VARIABLE;
        break;
    }
    item.words = (Strings){.items = first, .count = (size_t)(at - first)};
    return item;
}

const PtxModule *read_ptx(Arena *arena, Bytes text) {
    Strings words = split_words(arena, arena_copy(arena, text.data, text.size));
    PtxModule *module = NEW(arena, PtxModule);
    for (size_t at = 0; at < words.count;) {
        PtxItem item = read_item(words.items + at, words.items + words.count);
        at += item.words.count;
        if (item.symbol) PUSH(arena, &module->items, item);
    }
    EACH(item, module->items) {
        if (item->is_defined || !table_get(&module->by_symbol, item->symbol))
            table_put(arena, &module->by_symbol, item->symbol, strlen(item->symbol), item);
    }
    return module;
}

typedef struct {
    const Findings *findings;
    const PtxModule *module;
    LIST(const PtxItem *) reached;
    Table symbols, locals; // their names in the listing
} Lister;

// Such as "$str$1", "__unnamed_2" and "__const_$_ZZ...". Which other variable is used matters, whatever it starts as.
static bool is_made_up(const PtxItem *item) {
    return item->kind == PTX_VARIABLE ? starts_with_any(item->symbol, "$ __") || strchr(item->symbol, '$')
                                      : item->kind == PTX_FUNCTION && item->is_defined;
}

static const char *name_symbol(Lister *lister, const PtxItem *item) {
    Arena *arena = lister->findings->arena;
    const char *name = table_get(&lister->symbols, item->symbol);
    if (name) return name;
    name = is_made_up(item) ? arena_format(arena, "$%zu", lister->reached.count) : demangle(arena, item->symbol);
    table_put(arena, &lister->symbols, item->symbol, strlen(item->symbol), name);
    PUSH(arena, &lister->reached, item);
    return name;
}

// The compilers' registers are a prefix and a number. Others, such as %clock64, are the machine's.
static size_t register_prefix(const char *word) {
    size_t length = strcspn(word, "0123456789");
    return word[length] && word_in_list(word, length, "%r %rd %rs %rq %f %fd %h %hh %p") ? length : 0;
}

static const char *name_word(Lister *lister, const PtxItem *owner, const char *word) {
    Arena *arena = lister->findings->arena;
    const PtxItem *item = table_get(&lister->module->by_symbol, word);
    if (item) return name_symbol(lister, item);
    if (starts_with(word, owner->symbol) && starts_with(word + strlen(owner->symbol), "_param_"))
        return word + strlen(owner->symbol) + 1;
    if (starts_with(word, "_Z")) return demangle(arena, word); // a shared variable
    if (!register_prefix(word) && !starts_with_any(word, "$ __local_depot prototype_")) return word;
    const char *name = table_get(&lister->locals, word);
    if (name) return name;
    name = arena_format(arena, "%.*s%zu", register_prefix(word) ? (int)register_prefix(word) : 1, word,
                        lister->locals.count);
    table_put(arena, &lister->locals, word, strlen(word), name);
    return name;
}

// .global .align 1 .b8 $str[4] = {97, 46, 104};
static const char *list_text(const Lister *lister, const PtxItem *item) {
    Text bytes = text_new(lister->findings->arena);
    bool is_in_value = false;
    EACH(word, item->words) {
        if (is_in_value && isdigit((unsigned char)**word))
            text_add_bytes(&bytes, &(char){(char)strtol(*word, NULL, 0)}, 1);
        is_in_value |= **word == '=';
    }
    return quote_data(lister->findings, text_bytes(&bytes));
}

static void list_item(Lister *lister, const PtxItem *item, Strings *statements) {
    Arena *arena = lister->findings->arena;
    if (item->kind == PTX_VARIABLE && starts_with_any(item->symbol, "$str __unnamed")) {
        ADD(arena, statements, list_text(lister, item));
        return;
    }
    lister->locals = (Table){0};
    Text statement = text_new(arena);
    for (const char **word = item->words.items, **end = word + item->words.count; word < end; word++) {
        if (equal(*word, ".reg") && item->kind != PTX_VARIABLE) { // how many there are depends on their numbering
            while (word + 1 < end && **word != ';') word++;
        } else if (starts_with_any(*word, "$L__tmp $L__func_") && word + 1 < end && *word[1] == ':') { // a debugger's
            word++;
        } else if (strchr(";:", **word) || (item->kind != PTX_VARIABLE && **word == '{' && *word[-1] == ')')) {
            ADD(arena, statements, statement.data);
            statement = text_new(arena);
        } else if (!one_of(*word, ".visible .weak")) {
            bool is_spaced = statement.size && !strchr(",)]", **word) && !strchr("([@!", *word[-1]);
            text_format(&statement, "%s%s", is_spaced ? " " : "",
                        is_name(*word) ? name_word(lister, item, *word) : *word);
        }
    }
}

PtxListing list_ptx(const Findings *findings, const PtxModule *module, const PtxItem *item) {
    Lister lister = {.findings = findings, .module = module};
    PtxListing listing = {0};
    name_symbol(&lister, item);
    for (size_t i = 0; i < lister.reached.count; i++) {
        const PtxItem *reached = lister.reached.items[i];
        if (reached->is_defined) list_item(&lister, reached, &listing.statements);
    }
    listing.reaches_symbols = lister.reached.count > 1;
    return listing;
}

// (.param .u64 .ptr .align 1 k_param_0, .param .align 4 .b8 k_param_1[12])
const char *parameter_sizes(Arena *arena, const PtxItem *kernel) {
    Text sizes = text_new(arena);
    long bits = 0;
    for (const char **word = kernel->words.items; *word && !strchr("){", **word); word++) {
        if (**word == '.' && (*word)[1] && isdigit((unsigned char)(*word)[2])) bits = strtol(*word + 2, NULL, 10);
        if (!bits || !is_name(*word)) continue;
        bool is_array = word[1] && *word[1] == '[' && word[2];
        text_format(&sizes, " %ld", bits / 8 * (is_array ? strtol(word[2], NULL, 10) : 1));
    }
    return sizes.data;
}
