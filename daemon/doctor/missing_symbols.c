#include "daemon/doctor/missing_symbols.h"

#include <ctype.h>

#include "daemon/support/table.h"
#include "daemon/syntax/symbols.h"

static const char NEW_STRING[] = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
static const char SHORT_NEW_STRING[] = "std::__cxx11::string";

static const char *readable(Arena *arena, const char *symbol) {
    return replace_all(arena, demangle(arena, symbol), NEW_STRING, SHORT_NEW_STRING);
}

static const char *without_abi(Arena *arena, const char *text) {
    return replace_all(arena, replace_all(arena, replace_all(arena, text, "__cxx11::", ""), "[abi:cxx11]", ""), " ",
                       "");
}

// The last word of a function's name, without its template arguments.
static const char *last_word(Arena *arena, const char *demangled) {
    const char *name = split_function(arena, demangled).name, *start = name, *end = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (*at == '<' || *at == '[') - (*at == '>' || *at == ']');
        if (depth || !(isalnum((unsigned char)*at) || *at == '_')) continue;
        if (at != end) start = at;
        end = at + 1;
    }
    return arena_copy(arena, start, (size_t)(end - start));
}

// A common start, which is the namespace and name, counts for more than a common end.
static size_t likeness(const char *a, const char *b) {
    size_t start = 0, end = 0, a_length = strlen(a), b_length = strlen(b);
    while (a[start] && a[start] == b[start]) start++;
    while (start + end < a_length && start + end < b_length && a[a_length - 1 - end] == b[b_length - 1 - end]) end++;
    return 4 * start + end + (equal(a, b) ? 1 : 0);
}

static bool is_of_torch(Arena *arena, const char *demangled) {
    const char *name = split_function(arena, demangled).name;
    return word_in_list(name, strcspn(name, ":"), "at c10 c10d caffe2 torch") || starts_with(name, "aoti_torch_") ||
           starts_with(name, "THP") || (starts_with(name, "pybind11::") && strstr(name, "<at::"));
}

// Among PyTorch's symbols, or for any other name among the library's own: a declaration may differ from its definition.
static const char *nearest_symbol(const Examined *examined, const Loaded *own, ProcessImage image,
                                  const char *demangled) {
    Arena *arena = examined->task->arena;
    const char *word = last_word(arena, demangled), *mangled_word = arena_format(arena, "%zu%s", strlen(word), word);
    const char *wanted = without_abi(arena, demangled), *nearest = NULL, *symbol;
    size_t best = 0;
    bool is_torchs = is_of_torch(arena, demangled);
    ProcessImage searched = {0};
    if (!is_torchs) PUSH(arena, &searched, (Loaded *)own);
    EACH(library, image) {
        if (is_torchs && examined->torch_root && (*library)->is_found &&
            path_below((*library)->path, examined->torch_root))
            PUSH(arena, &searched, *library);
    }
    EACH(library, searched) {
        for (size_t index = 0; (symbol = next_symbol(&(*library)->object, SYMBOL_EXPORTED, &index));) {
            if (!strstr(symbol, mangled_word) && !equal(symbol, word)) continue;
            Arena scratch = {0};
            const char *text = readable(&scratch, symbol);
            size_t score =
                equal(last_word(&scratch, text), word) ? 1 + likeness(wanted, without_abi(&scratch, text)) : 0;
            if (score > best) best = score, nearest = symbol;
            arena_free(&scratch);
        }
    }
    return nearest ? readable(arena, nearest) : NULL;
}

static Lack classify(const Examined *examined, const MissingSymbol *missing) {
    Arena *arena = examined->task->arena;
    if (missing->provider) return LACKS_LINK;
    if (starts_with(missing->symbol, "Py") || starts_with(missing->symbol, "_Py"))
        return examined->python ? LACKS_PYTHON : LACKS_NOTHING;
    if (!examined->torch_root || !is_of_torch(arena, missing->demangled)) return LACKS_OTHER;
    bool is_new = strstr(missing->symbol, "cxx11"), is_old = !is_new && strstr(missing->demangled, "std::string");
    if ((examined->has_cxx11_abi ? is_old : is_new) ||
        (missing->nearest && equal(without_abi(arena, missing->nearest), without_abi(arena, missing->demangled))))
        return LACKS_ABI;
    return !examined->torch_cuda && strstr(missing->demangled, "::cuda::") ? LACKS_CUDA : LACKS_TORCH;
}

// Maps each symbol that the library requires to the best library that has it, or to the library itself.
static Table find_providers(Arena *arena, const Loaded *library, ProcessImage image) {
    Table providers = {0};
    const char *symbol;
    for (size_t index = 0; (symbol = next_symbol(&library->object, SYMBOL_REQUIRED, &index));)
        table_put(arena, &providers, symbol, strlen(symbol), library);
    EACH(other, image) {
        for (size_t index = 0;
             (*other)->is_found && (symbol = next_symbol(&(*other)->object, SYMBOL_EXPORTED, &index));) {
            const Loaded *known = table_get(&providers, symbol);
            if (known && (known == library || !known->is_visible))
                table_put(arena, &providers, symbol, strlen(symbol), *other);
        }
    }
    return providers;
}

MissingSymbols find_missing_symbols(const Examined *examined, const Loaded *library, ProcessImage image,
                                    size_t most_compared) {
    Arena *arena = examined->task->arena;
    Table providers = find_providers(arena, library, image);
    MissingSymbols all = {0};
    const char *symbol;
    for (size_t index = 0; (symbol = next_symbol(&library->object, SYMBOL_REQUIRED, &index));) {
        const Loaded *provider = table_get(&providers, symbol);
        if (provider != library && provider->is_visible) continue;
        MissingSymbol missing = {symbol, readable(arena, symbol), NULL, provider == library ? NULL : provider->name};
        if (!missing.provider && all.count < most_compared)
            missing.nearest = nearest_symbol(examined, library, image, missing.demangled);
        missing.lack = classify(examined, &missing);
        if (missing.lack) PUSH(arena, &all, missing);
    }
    return all;
}
