#include "daemon/kernel/templates.h"

#include "daemon/support/table.h"

static const char QUALIFIERS[] = "const volatile __restrict__ __restrict __grid_constant__";

typedef struct {
    const Item *item;
    const Token *name;
} Variable;
typedef LIST(Variable) Variables;

static json_t *name_of(const Token *name) { return json_lossy_string(name ? name->text : "", name ? name->length : 0); }

static bool is_type(const Parameter *argument) {
    return is_any(argument->begin, "class typename") && argument->name == argument->begin + 1;
}

static const char *type_of(Arena *arena, const Parameter *parameter) {
    return spell(arena, parameter->begin, parameter->name ? parameter->name : parameter->end);
}

// A parameter deduces T when its type is T or T *, qualifiers aside.
static json_t *describe_parameter(Arena *arena, const Parameter *parameter, Parameters arguments) {
    const Token *word = NULL;
    size_t words = 0, stars = 0;
    bool is_const = false;
    for (const Token *at = parameter->begin; at < parameter->end; at++) {
        is_const |= is(at, "const") && !stars;
        if (is_any(at, "* ["))
            stars++;
        else if (at != parameter->name && !is_any(at, QUALIFIERS) && !is(at, "]"))
            words++, word = at;
    }
    json_t *described = json_pack("{s:o,s:s,s:s,s:b}", "name", name_of(parameter->name), "type",
                                  type_of(arena, parameter), "kind", stars ? "pointer" : "scalar", "const", is_const);
    for (size_t i = 0; words == 1 && stars <= 1 && i < arguments.count; i++)
        if (is_type(&arguments.items[i]) && same_text(word, arguments.items[i].name))
            json_object_set_new(described, "deduces", json_integer((json_int_t)i));
    return described;
}

static void add_names(Arena *arena, const Item *item, TokenRefs except, Table *names) {
    for (const Token *at = item->begin; at < item->end; at++) {
        bool is_declaration = false;
        EACH(name, except) is_declaration |= *name == at;
        if (at->kind == TOKEN_NAME && !is_declaration) table_put(arena, names, at->text, at->length, at);
    }
}

static bool is_mutable_variable(const Item *item) {
    if (!is_device_variable(item) || (item->marks & MARK_CONSTEXPR)) return false;
    bool is_pointer = false;
    for (const Token *at = item->specifiers; at < item->end && !is(at, "="); at++) is_pointer |= is(at, "*");
    return is_pointer || !(item->marks & MARK_CONST) || (item->marks & MARK_CONSTANT);
}

static bool has_static_variable(const Item *function) {
    for (const Token *at = function->body; at && at < function->end; at++) {
        if (!is(at, "static")) continue;
        bool is_exempt = is_any(at - 1, "const constexpr __shared__");
        for (; at < function->end && !is_any(at, "= ; ("); at++) is_exempt |= is_any(at, "const constexpr __shared__");
        if (!is_exempt && !is(at, "(")) return true;
    }
    return false;
}

static bool has_state(const Item *item) {
    return is_mutable_variable(item) || (item->kind == ITEM_FUNCTION && !is_kernel(item) && has_static_variable(item));
}

// An instance that is compiled later has its own copy of every variable, so the client must know which it may use.
// Any name that the kernel has, or any code outside kernels, counts. A function with a static variable is one too.
static json_t *variables_used(Arena *arena, const Item *kernel, Variables variables, const Table *outside_kernels) {
    Table inside = {0};
    if (variables.count) add_names(arena, kernel, (TokenRefs){0}, &inside);
    json_t *used = json_array();
    EACH(variable, variables) {
        const Token *name = variable->name;
        if (table_find(&inside, name->text, name->length) || table_find(outside_kernels, name->text, name->length))
            json_array_append_new(used, json_pack("{s:s,s:b}", "name", qualified_name(arena, variable->item, name),
                                                  "constant", (variable->item->marks & MARK_CONSTANT) != 0));
    }
    return used;
}

static json_t *describe_template(Arena *arena, const Item *kernel, json_t *variables) {
    Parameters arguments = parameters_in(arena, kernel->template_parameters);
    Parameters parameters = parameters_in(arena, kernel->parameters);
    json_t *described_arguments = json_array(), *described_parameters = json_array();
    EACH(argument, arguments)
        json_array_append_new(described_arguments, json_pack("{s:o,s:b}", "name", name_of(argument->name), "optional",
                                                             argument->has_default || argument->is_pack));
    EACH(parameter, parameters)
        json_array_append_new(described_parameters, describe_parameter(arena, parameter, arguments));
    return json_pack("{s:s,s:o,s:o,s:o}", "name", qualified_name(arena, kernel, kernel->name), "arguments",
                     described_arguments, "parameters", described_parameters, "uses", variables);
}

static bool is_kernel_template(const Item *item) {
    return is_kernel(item) && item->body && (item->marks & MARK_TEMPLATE) && !(item->marks & MARK_SPECIALIZATION);
}

json_t *describe_templates(Arena *arena, Items outline) {
    Variables variables = {0};
    EACH(item, outline) {
        TokenRefs names = has_state(item) ? declared_names(arena, item) : (TokenRefs){0};
        EACH(name, names) PUSH(arena, &variables, (Variable){item, *name});
    }
    Table outside_kernels = {0};
    EACH(item, outline) {
        if (variables.count && (!is_kernel(item) || (item->marks & MARK_SPECIALIZATION)))
            add_names(arena, item, has_state(item) ? declared_names(arena, item) : (TokenRefs){0}, &outside_kernels);
    }
    json_t *templates = json_array();
    EACH(item, outline) {
        if (is_kernel_template(item))
            json_array_append_new(
                templates, describe_template(arena, item, variables_used(arena, item, variables, &outside_kernels)));
    }
    return templates;
}
