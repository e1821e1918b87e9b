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
        bool is_own = false;
        EACH(name, except) is_own |= same_text(*name, at);
        if (at->kind == TOKEN_NAME && !is_own) table_put(arena, names, at->text, at->length, at);
    }
}

static bool is_mutable_variable(const Item *item) {
    if (!is_device_variable(item) || (item->marks & MARK_CONSTEXPR)) return false;
    bool is_pointer = false;
    for (const Token *at = item->specifiers; at < item->end && !is(at, "="); at++) is_pointer |= is(at, "*");
    return is_pointer || !(item->marks & MARK_CONST) || (item->marks & MARK_CONSTANT);
}

// Takes the "static" of a declaration. Qualifiers may stand on either side of it.
static bool declares_state(const Token *at, const Token *end) {
    bool is_const = is(at - 1, "const"), is_exempt = is_any(at - 1, "constexpr __shared__");
    for (int angles = 0; at < end && !is_any(at, "= ; {"); at = is_opening(at) ? closing_bracket(at) + 1 : at + 1) {
        angles += is(at, "<") - is(at, ">") - 2 * is(at, ">>");
        if (!angles && is_any(at, "const *")) is_const = is(at, "const");
        is_exempt |= is_any(at, "constexpr __shared__");
    }
    bool is_function = at < end && is(at, "{") && is_any(at - 1, ") noexcept"); // of a local class
    return !is_const && !is_exempt && !is_function;
}

// In a function, a member function at any depth, or a lambda that initialises a variable.
static bool has_static_variable(const Item *item) {
    EACH(member, item->members) {
        bool is_variable = member->kind == ITEM_OTHER && (member->marks & MARK_STATIC) && (member->marks & MARK_INLINE);
        if (has_static_variable(member) || (is_variable && !(member->marks & (MARK_CONST | MARK_CONSTEXPR))))
            return true;
    }
    if (item->members.count || (item->marks & (MARK_HOST | MARK_DEVICE)) == MARK_HOST) return false;
    bool is_inside = false;
    for (const Token *at = item->begin; at < item->end; at++) {
        is_inside |= is(at, "{");
        if (is_inside && is(at, "static") && declares_state(at, item->end)) return true;
    }
    return false;
}

static bool has_state(const Item *item) {
    return is_mutable_variable(item) || (!is_kernel(item) && has_static_variable(item));
}

// Code can reach an operator or a specialisation without naming it.
static bool needs_no_name(const Item *item) {
    return (item->marks & (MARK_OPERATOR | MARK_SPECIALIZATION)) ||
           (item->kind == ITEM_FUNCTION && item->name && is(item->name - 1, "::"));
}

// An instance that is compiled later has its own copy of every variable, so the client must know which it may use.
// Any name that the kernel has, or any code outside kernels, counts; and the rest if the instance's name has them.
// A function or class with a static variable is one too.
static json_t *variables_used(Arena *arena, const Item *kernel, Variables variables, const Table *outside_kernels) {
    Table inside = {0};
    if (variables.count) add_names(arena, kernel, (TokenRefs){0}, &inside);
    json_t *used = json_array();
    EACH(variable, variables) {
        const Token *name = variable->name;
        json_t *use = json_pack("{s:s,s:b}", "name", qualified_name(arena, variable->item, name), "constant",
                                (variable->item->marks & MARK_CONSTANT) != 0);
        if (!needs_no_name(variable->item) && !table_find(&inside, name->text, name->length) &&
            !table_find(outside_kernels, name->text, name->length))
            json_object_set_new(use, "if_named", name_of(name));
        json_array_append_new(used, use);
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
