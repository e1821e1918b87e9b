#include "daemon/kernel/description.h"

#include <stdlib.h>

#include "daemon/kernel/templates.h"
#include "daemon/support/table.h"
#include "protocol/dtype.h"

// `vector` is the stem of CUDA's vector types of this element, such as "uint" for uint2 and uint4.
static const struct {
    const char *type, *vector;
    kjit_dtype dtype;
} ELEMENTS[] = {
    {"bool", NULL, KJIT_BOOL},
    {"char", "char", KJIT_INT8},
    {"signed char", NULL, KJIT_INT8},
    {"unsigned char", "uchar", KJIT_UINT8},
    {"short", "short", KJIT_INT16},
    {"unsigned short", "ushort", KJIT_UINT16},
    {"int", "int", KJIT_INT32},
    {"unsigned int", "uint", KJIT_UINT32},
    {"long", "long", KJIT_INT64},
    {"unsigned long", "ulong", KJIT_UINT64},
    {"long long", "longlong", KJIT_INT64},
    {"unsigned long long", "ulonglong", KJIT_UINT64},
    {"float", "float", KJIT_FLOAT32},
    {"double", "double", KJIT_FLOAT64},
    {"__half", "__half", KJIT_FLOAT16},
    {"__nv_bfloat16", "__nv_bfloat16", KJIT_BFLOAT16},
    {"__nv_fp8_e4m3", NULL, KJIT_FLOAT8_E4M3},
    {"__nv_fp8_e5m2", NULL, KJIT_FLOAT8_E5M2},
};

typedef struct {
    kjit_dtype dtype;
    size_t lanes;
} Element;

static Element element_of(const char *type) {
    for (size_t i = 0; i < COUNT(ELEMENTS); i++) {
        if (equal(type, ELEMENTS[i].type)) return (Element){ELEMENTS[i].dtype, 1};
        const char *lanes =
            ELEMENTS[i].vector && starts_with(type, ELEMENTS[i].vector) ? type + strlen(ELEMENTS[i].vector) : "";
        if (one_of(lanes, "1 2 3 4 4_16a 4_32a")) return (Element){ELEMENTS[i].dtype, (size_t)(*lanes - '0')};
    }
    return (Element){KJIT_UNTYPED, 1};
}

static bool drop_suffix(char *text, const char *suffix) {
    if (!ends_with(text, suffix)) return false;
    text[strlen(text) - strlen(suffix)] = '\0';
    return true;
}

// The demangler writes "float const*".
static const char *as_people_write(Arena *arena, const char *type) {
    const char *qualifier = strstr(type, " const*");
    if (!qualifier || qualifier + 6 != strchr(type, '*') || strchr(qualifier, '>')) return type;
    return arena_format(arena, "const %.*s%s", (int)(qualifier - type), type, qualifier + 6);
}

json_t *describe_type(Arena *arena, const char *demangled, const char *name) {
    Strings facts = template_arguments(arena, demangled); // the type, the same without enums, size, alignment
    if (facts.count != 4) return json_object();
    char *plain = arena_format(arena, "%s", facts.items[1]);
    drop_suffix(plain, " restrict"); // GCC keeps it in a member's type
    bool is_pointer = drop_suffix(plain, "*");
    drop_suffix(plain, " volatile");
    bool is_const = drop_suffix(plain, " const");
    Element element = element_of(plain);
    if (is_pointer ? equal(plain, "char") : element.lanes > 1 || element.dtype > KJIT_FLOAT64 || ends_with(plain, "1"))
        element.dtype = KJIT_UNTYPED;
    json_t *parameter =
        json_pack("{s:o,s:s,s:s,s:i,s:i}", "name", json_lossy_string(name, strlen(name)), "type",
                  as_people_write(arena, facts.items[0]), "kind",
                  is_pointer      ? "pointer"
                  : element.dtype ? "scalar"
                                  : "struct",
                  "size", (int)strtol(facts.items[2], NULL, 10), "alignment", (int)strtol(facts.items[3], NULL, 10));
    if (element.dtype) json_object_set_new(parameter, "dtype", json_string(dtype_name(element.dtype)));
    if (is_const) json_object_set_new(parameter, "const", json_true());
    size_t alignment = dtype_size(element.dtype) * (element.lanes == 3 ? 1 : element.lanes);
    if (is_pointer && alignment > 1)
        json_object_set_new(parameter, "element_alignment", json_integer(alignment > 16 ? 16 : (json_int_t)alignment));
    return parameter;
}

static json_t *vector_layout(const char *type) {
    static const char *const lanes[] = {"x", "y", "z", "w"}, *const parts[] = {"real", "imag"};
    bool is_complex = ends_with(type, "::complex<float>") || ends_with(type, "::complex<double>");
    Element element = is_complex ? element_of(ends_with(type, "<float>") ? "float" : "double")
                                 : element_of(equal(type, "dim3") ? "uint3" : type);
    if (!element.dtype || element.dtype > KJIT_FLOAT64) return NULL;
    json_t *members = json_array();
    for (int i = 0, size = (int)dtype_size(element.dtype); i < (is_complex ? 2 : (int)element.lanes); i++)
        json_array_append_new(
            members, json_pack("{s:s,s:s,s:s,s:s,s:i,s:i,s:i}", "name", is_complex ? parts[i % 2] : lanes[i], "type",
                               dtype_name(element.dtype), "kind", "scalar", "dtype", dtype_name(element.dtype), "size",
                               size, "alignment", size, "offset", i * size));
    return members;
}

void add_vector_layouts(const json_t *parameters, json_t *layouts) {
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        const json_t *parameter = json_array_get(parameters, i);
        const char *type = get_string_or(parameter, "type", "");
        json_t *members = equal(get_string_or(parameter, "kind", ""), "struct") ? vector_layout(type) : NULL;
        if (members) json_object_set_new(layouts, type, members);
    }
}

// The names of a kernel's parameters, where every definition that it could be agrees on them.
static const Token **parameter_names(Arena *arena, const char *kernel, size_t count, Items outline) {
    const Token **names = NEW_ARRAY(arena, const Token *, count);
    const char *wanted = arena_copy(arena, kernel, strcspn(kernel, "<"));
    bool first = true;
    EACH(item, outline) {
        if (!is_kernel(item) || !item->body || !equal(qualified_name(arena, item, item->name), wanted)) continue;
        Parameters parameters = parameters_in(arena, item->parameters);
        if (parameters.count != count) continue;
        for (size_t i = 0; i < count; i++) {
            const Token *name = parameters.items[i].name;
            names[i] = first || (name && names[i] && same_text(name, names[i])) ? name : NULL;
        }
        first = false;
    }
    return names;
}

static json_t *describe_kernel(Arena *arena, const FoundKernel *kernel, FoundKernels all, Items outline) {
    bool overloaded = false;
    EACH(other, all) overloaded |= other != kernel && equal(other->function.name, kernel->function.name);
    Strings types = template_arguments(arena, kernel->signature), spelled = {0};
    const Token **names = parameter_names(arena, kernel->function.name, types.count, outline);
    json_t *parameters = json_array();
    for (size_t i = 0; i < types.count; i++) {
        json_t *parameter = describe_type(arena, types.items[i], names[i] ? token_string(arena, names[i]) : "");
        ADD(arena, &spelled, get_string_or(parameter, "type", ""));
        json_array_append_new(parameters, parameter);
    }
    const char *name = overloaded
                           ? arena_format(arena, "%s(%s)", kernel->function.name, strings_join(arena, spelled, ", "))
                           : kernel->function.name;
    return json_pack("{s:s,s:s,s:o*,s:o}", "name", name, "symbol", kernel->symbol, "aliases",
                     kernel->aliases.count ? strings_to_json(kernel->aliases) : NULL, "parameters", parameters);
}

static json_t *describe_variables(Arena *arena, const ElfFile *binary, Items outline) {
    Table wanted = {0};
    EACH(item, outline) {
        TokenRefs names = is_device_variable(item) ? declared_names(arena, item) : (TokenRefs){0};
        EACH(name, names) table_add(arena, &wanted, qualified_name(arena, item, *name));
    }
    json_t *variables = json_array();
    for (size_t i = 0; wanted.count && i < elf_symbol_count(binary); i++) {
        Elf64_Sym symbol;
        const char *mangled = elf_symbol(binary, i, &symbol), *name = table_get(&wanted, demangle(arena, mangled));
        if (name && symbol.st_size && ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
            json_array_append_new(variables, json_pack("{s:s,s:s}", "name", name, "symbol", mangled));
    }
    return variables;
}

static int by_name(const void *a, const void *b) {
    const FoundKernel *left = a, *right = b;
    int order = strcmp(left->function.name, right->function.name);
    return order ? order : strcmp(left->signature, right->signature);
}

void describe_module(Arena *arena, FoundKernels kernels, const ElfFile *binary, Items outline, json_t *meta) {
    if (kernels.count) qsort(kernels.items, kernels.count, sizeof *kernels.items, by_name);
    json_t *described = json_array();
    EACH(kernel, kernels) json_array_append_new(described, describe_kernel(arena, kernel, kernels, outline));
    json_t *layouts = json_object();
    for (size_t i = 0; i < json_array_size(described); i++)
        add_vector_layouts(json_object_get(json_array_get(described, i), "parameters"), layouts);
    json_object_set_new(meta, "layouts", layouts);
    json_object_set_new(meta, "templates", describe_templates(arena, outline));
    json_object_set_new(meta, "kernels", described);
    json_object_set_new(meta, "variables", describe_variables(arena, binary, outline));
}
