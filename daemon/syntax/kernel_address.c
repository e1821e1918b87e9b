#include "daemon/syntax/kernel_address.h"

static const char *parameter_list(Arena *arena, const Item *kernel) {
    Parameters parameters = parameters_in(arena, kernel->parameters);
    Strings spelled = {0};
    EACH(parameter, parameters) {
        // In a template, GCC keeps a restrict from decltype in the function's type, and then finds no match.
        const char *text = replace_all(arena, spell(arena, parameter->begin, parameter->end), "__grid_constant__", "");
        if (parameter->name && !strstr(text, "__restrict"))
            text = arena_format(arena, "decltype(%s)%s", token_string(arena, parameter->name),
                                parameter->is_pack ? "..." : "");
        ADD(arena, &spelled, text);
    }
    return strings_join(arena, spelled, ", ");
}

const char *made_up_name(Arena *arena, const Token *opening, ptrdiff_t place) {
    return arena_format(arena, "kjit_%c%td", is(opening, "<") ? 't' : 'p', place);
}

const char *parameters_as_arguments(Arena *arena, const Token *opening) {
    Parameters parameters = parameters_in(arena, opening);
    Strings names = {0};
    EACH(parameter, parameters) {
        const char *name = parameter->name ? token_string(arena, parameter->name)
                                           : made_up_name(arena, opening, parameter - parameters.items);
        ADD(arena, &names, arena_format(arena, "%s%s", name, parameter->is_pack ? "..." : ""));
    }
    return strings_join(arena, names, ", ");
}

static const char *template_argument_list(Arena *arena, const Item *kernel) {
    if (!(kernel->marks & MARK_TEMPLATE)) return "";
    return arena_format(arena, "<%s>", parameters_as_arguments(arena, kernel->template_parameters));
}

const char *kernel_address(Arena *arena, const Item *kernel) {
    const Token *start = declarator_start(kernel);
    return arena_format(arena, "static_cast<void (*)(%s)>(&%s%s%s%s)", parameter_list(arena, kernel),
                        is(start, "::") ? "" : "::", is(start, "::") ? "" : kernel->scope,
                        spell(arena, start, kernel->parameters), template_argument_list(arena, kernel));
}
