#include "daemon/syntax/symbols.h"

#include <stdlib.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C++ runtime's, whose header is C++ only
char *__cxa_demangle(const char *symbol, char *buffer, size_t *size, int *status);

static char *with_vector_names(Arena *arena, char *text) {
    static const char vector[] = "HIP_vector_type<";
    for (char *start = text; (start = strstr(start, vector)); start++) {
        const char *element = start + strlen(vector), *comma = element + strcspn(element, ",>");
        if (!starts_with(comma, ", ") || !comma[2] || !starts_with(comma + 3, "u>")) continue;
        const char *stem = arena_copy(arena, element, (size_t)(comma - element));
        stem = replace_all(arena, replace_all(arena, stem, "unsigned ", "u"), " ", "");
        const char *name = arena_format(arena, "%s%c", stem, comma[2]), *rest = comma + strlen(", 4u>");
        rest += starts_with(rest, " >");
        memmove(mempcpy(start, name, strlen(name)), rest, strlen(rest) + 1);
    }
    return text;
}

char *with_original_names(Arena *arena, const char *text) {
    return with_vector_names(arena, replace_all(arena, replace_all(arena, text, "kjit_pow", "pow"), "kjit_std_", ""));
}

const char *tidy_demangled(Arena *arena, const char *text) {
    char *name = with_original_names(arena, replace_all(arena, text, "(anonymous namespace)::", ""));
    for (char *start, *end;
         (start = strstr(name, "_INTERNAL_")) && (end = strstr(start, "::"));) // NVRTC's, for statics
        memmove(start, end + 2, strlen(end + 2) + 1);
    return name;
}

const char *demangle(Arena *arena, const char *symbol) {
    const char *text =
        starts_with(symbol, "_Z") ? arena_own(arena, free, __cxa_demangle(symbol, NULL, NULL, NULL)) : NULL;
    return text ? tidy_demangled(arena, text) : symbol;
}

// Tracks nesting. Angle brackets inside parentheses may be comparisons, and don't count.
typedef struct {
    int round, angle;
} Depth;

static void step_over(Depth *depth, char c) {
    depth->round += (c == '(' || c == '{') - (c == ')' || c == '}');
    if (!depth->round) depth->angle += (c == '<') - (c == '>');
}

Strings template_arguments(Arena *arena, const char *text) {
    Strings arguments = {0};
    const char *start = strchr(text, '<');
    Depth depth = {0};
    for (const char *at = start; at && *at; at++) {
        step_over(&depth, *at);
        if (depth.round || (depth.angle && !(depth.angle == 1 && *at == ','))) continue;
        start += 1 + (start[1] == ' ');
        size_t length = (size_t)(at - start);
        while (length && start[length - 1] == ' ') length--;
        if (length) ADD(arena, &arguments, arena_copy(arena, start, length));
        if (!depth.angle) break;
        start = at;
    }
    return arguments;
}

FunctionName split_function(Arena *arena, const char *text) {
    if (starts_with(text, "&(") && ends_with(text, ")")) text = arena_copy(arena, text + 2, strlen(text) - 3);
    text += *text == '&';
    const char *name = text, *parameters = text + strlen(text);
    Depth depth = {0};
    for (const char *at = text; *at; at++) {
        if (!depth.round && !depth.angle && *at == ' ') name = at + 1;
        if (!depth.round && !depth.angle && *at == '(') parameters = at;
        step_over(&depth, *at);
    }
    if (parameters < name) parameters = text + strlen(text);
    return (FunctionName){arena_copy(arena, name, (size_t)(parameters - name)), parameters};
}
