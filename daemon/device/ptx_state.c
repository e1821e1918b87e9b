#include "daemon/device/ptx_state.h"

#include "daemon/syntax/names.h"
#include "daemon/syntax/symbols.h"

// .global .align 4 .b8 _ZZ4nextvE5count[4];   The libraries' own variables are constants.
static const char *own_variable(Arena *arena, const Table *names, const char *line) {
    if (*line != '.' || (!strstr(line, ".global ") && !strstr(line, ".const "))) return NULL;
    const char *end = line + strcspn(line, "[=;"), *start;
    while (end[-1] == ' ') end--;
    for (start = end; start > line && start[-1] != ' ';) start--;
    const char *symbol = arena_copy(arena, start, (size_t)(end - start)), *name = demangle(arena, symbol);
    if (starts_with_any(name, "cuda:: thrust:: cub:: std::")) return NULL;
    bool is_own = starts_with(symbol, "_ZTV") || starts_with(symbol, "_ZZ");
    Tokens words = tokenize(arena, string_bytes(name), "");
    EACH(word, words) is_own |= word->kind == TOKEN_NAME && has_name(names, word);
    return is_own ? symbol : NULL;
}

// .visible .func (.param .b32 func_retval0) _Z4reluf(
static const char *declared_function(Arena *arena, const char *line) {
    if (*line != '.' || (!strstr(line, ".func ") && !strstr(line, ".entry "))) return NULL;
    const char *name = strrchr(line, ' ') + 1;
    return arena_copy(arena, name, strcspn(name, "(;"));
}

// mov.u64 %rd1, _Z4reluf;
static bool moves_any_of(const char *line, const Table *functions) {
    const char *operand = strrchr(line, ' ');
    if (!operand || !starts_with(line + strspn(line, " \t"), "mov.")) return false;
    return table_find(functions, operand + 1, strcspn(operand + 1, ";"));
}

// NVRTC makes a variable of every constant, and only those that code or an initialiser names can be shared.
static void note_uses(Arena *arena, const char *line, Table *unused, Strings *used) {
    static const char SEPARATORS[] = " \t,;+[](){}=";
    for (size_t length; (length = strcspn(line += strspn(line, SEPARATORS), SEPARATORS)); line += length) {
        const char *symbol = table_find(unused, line, length);
        if (!symbol) continue;
        ADD(arena, used, symbol);
        table_put(arena, unused, symbol, length, NULL);
    }
}

// PTX declares a name before any use of it.
PtxState read_ptx_state(Arena *arena, Bytes ptx, const Table *names) {
    PtxState state = {0};
    Table functions = {0}, unused = {0};
    char *rest = arena_copy(arena, ptx.data, ptx.size);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (unused.count) note_uses(arena, line, &unused, &state.variables);
        const char *variable = own_variable(arena, names, line), *function = declared_function(arena, line);
        if (variable) table_add(arena, &unused, variable);
        if (function) table_add(arena, &functions, function);
        state.calls_through_pointer |= strstr(line, ".callprototype") != NULL;
        state.takes_function_address |= functions.count && moves_any_of(line, &functions);
    }
    return state;
}
