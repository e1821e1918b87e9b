#include "daemon/compile/split/instances.h"

#include <stdlib.h>

#include "daemon/syntax/symbols.h"

static const char TYPE_NAME[] = "_ZTS", NAMESPACE[] = "N4kjit";

// _ZTSN4kjit12_GLOBAL__N_14StubI...   nvcc has a longer name for the anonymous namespace.
static bool names_stub(const char *symbol) {
    if (!starts_with(symbol, TYPE_NAME) || !starts_with(symbol += strlen(TYPE_NAME), NAMESPACE)) return false;
    char *inner;
    size_t length = strtoul(symbol + strlen(NAMESPACE), &inner, 10);
    return length < strlen(inner) && starts_with(inner, "_GLOBAL__N_") && starts_with(inner + length, "4StubI");
}

// The demangler writes a function as a template argument as "&(float relu<float>(float))", where C++ has
// "&relu<float>".
static const char *without_function_types(Arena *arena, const char *text) {
    const char *start = strstr(text, "&(");
    if (!start) return text;
    const char *end = start + 2;
    for (int depth = 1; *end && depth; end++) depth += (*end == '(') - (*end == ')');
    FunctionName function = split_function(arena, arena_copy(arena, start, (size_t)(end - start)));
    return arena_format(arena, "%.*s&::%s%s", (int)(start - text), text, without_function_types(arena, function.name),
                        without_function_types(arena, end));
}

static bool names_local_type(const char *text) { return strchr(text, '{') || strstr(text, ")::"); }

// "&::k<float, 8>" and "k<float, 8>(float*)::kjit_here". The local class tells which function the stub really is.
static bool is_launched_from(Arena *arena, const char *kernel, const char *local_class) {
    const char *function = replace_all(arena, local_class, "::kjit_here", "");
    const char *name = without_function_types(arena, split_function(arena, function).name);
    return equal(name, kernel + strspn(kernel, "&:"));
}

static int compare(const void *left, const void *right) {
    const Instance *a = left, *b = right;
    return a->place != b->place ? (a->place > b->place) - (a->place < b->place) : strcmp(a->address, b->address);
}

Strings stub_symbols(Arena *arena, const ElfFile *object) {
    Strings symbols = {0};
    for (size_t i = 0; i < elf_symbol_count(object); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(object, i, &symbol);
        if (names_stub(name)) ADD(arena, &symbols, name);
    }
    return symbols;
}

const char *read_instances(Arena *arena, Strings symbols, Strings demangled, Instances *out) {
    *out = (Instances){0};
    for (size_t i = 0; i < symbols.count; i++) {
        const char *name = symbols.items[i];
        Strings arguments = template_arguments(arena, demangled.items[i]);
        if (arguments.count != 5) return "a kernel's name can't be read back from its symbol";
        const char *kernel = without_function_types(arena, arguments.items[3]);
        const char *signature = without_function_types(arena, arguments.items[2]);
        if (names_local_type(kernel) || names_local_type(signature))
            return arena_format(arena, "%.100s has a local or unnamed type among its arguments", kernel + 1);
        if (!is_launched_from(arena, kernel, arguments.items[4]))
            return arena_format(arena, "another instance's stub would launch %.100s", kernel + 1);
        PUSH(arena, out,
             (Instance){name + strlen(TYPE_NAME), strtoul(arguments.items[0], NULL, 10), signature,
                        strtoull(arguments.items[1], NULL, 10), kernel});
    }
    if (out->count) qsort(out->items, out->count, sizeof(Instance), compare);
    return NULL;
}
