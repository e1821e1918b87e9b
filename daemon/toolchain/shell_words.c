#include "daemon/toolchain/shell_words.h"

#include <ctype.h>

#define BLANKS " \t"
#define NEEDS_A_SHELL "|&;<>()*?[\n"
#define SPECIAL BLANKS NEEDS_A_SHELL "\"'\\$`"

const char *variable_among(Strings variables, const char *name) {
    const char *value = NULL;
    EACH(variable, variables) {
        if (starts_with(*variable, name) && (*variable)[strlen(name)] == '=') value = *variable + strlen(name) + 1;
    }
    return value;
}

// Reads the NAME or {NAME} after a dollar sign. NULL for any other expansion.
static const char *expand(Task *task, const char **at, Strings variables) {
    bool has_braces = **at == '{';
    const char *start = *at + has_braces, *end = start;
    while (isalnum((unsigned char)*end) || *end == '_') end++;
    if (end == start || isdigit((unsigned char)*start) || (has_braces && *end != '}')) return NULL;
    *at = end + has_braces;
    const char *name = arena_copy(task->arena, start, (size_t)(end - start)), *value = variable_among(variables, name);
    if (!value) value = client_variable(task, name);
    return value ? value : "";
}

static bool read_word(Task *task, const char **at, Strings variables, Text *word) {
    char quote = 0;
    while (**at && (quote || !strchr(BLANKS, **at))) {
        size_t plain = strcspn(*at, SPECIAL);
        text_add_bytes(word, *at, plain);
        *at += plain;
        if (plain) continue;
        char character = *(*at)++;
        if (quote ? character == quote : character == '"' || character == '\'') {
            quote = (char)(quote ? 0 : character);
        } else if (quote != '\'' && character == '$') {
            const char *value = expand(task, at, variables);
            if (!value || (!quote && strpbrk(value, " \t\n*?["))) return false;
            text_add(word, value);
        } else if ((quote != '\'' && character == '`') || (!quote && strchr(NEEDS_A_SHELL, character))) {
            return false;
        } else {
            bool escapes = character == '\\' && **at && (!quote || (quote == '"' && strchr("$`\"\\", **at)));
            text_add_bytes(word, escapes ? (*at)++ : &character, 1);
        }
    }
    return !quote;
}

bool shell_words(Task *task, const char *line, Strings variables, Strings *out) {
    *out = (Strings){0};
    while (*(line += strspn(line, BLANKS))) {
        Text word = text_new(task->arena);
        if (*line == '#' || *line == '~' || !read_word(task, &line, variables, &word)) return false;
        ADD(task->arena, out, word.data);
    }
    return true;
}

Strings words_of_variable(Task *task, const char *name) {
    const char *value = client_variable(task, name);
    Strings words;
    return value && shell_words(task, value, (Strings){0}, &words) ? words : strings_split(task->arena, value, ' ');
}
