#include "daemon/compile/headers/header_use.h"

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/syntax/names.h"

// The first are for headers that are read after the precompiled ones. PyTorch's loader always gives the others.
static const char HARMLESS_MACROS[] = "__CUDA_NO_ TORCH_EXTENSION_NAME TORCH_API_INCLUDE_EXTENSION_H";

static Reason because_it_changes_headers(Arena *arena, const Token *directive) {
    return because_of(directive,
                      arena_format(arena, "the macro %s changes PyTorch's headers", defined_name(arena, directive)));
}

static void weigh_macro(Arena *arena, const Project *project, const Token *directive, HeaderUse *use, Text *preamble) {
    const char *name = defined_name(arena, directive);
    bool comes_first = directive < use->includes.items[0], is_tested = index_has(&use->index, KEY_CONDITION, name);
    if (starts_with_any(name, HARMLESS_MACROS)) return;
    if (index_has(&use->index, KEY_PRESET, directive->text)) return; // such as -DAT_PARALLEL_OPENMP
    if (equal(directive->text, "#define _GLIBCXX_USE_CXX11_ABI 1") && !project->torch.abi_flags.count)
        return; // as it is anyway
    EACH(flag, project->torch.abi_flags) {
        if (equal(directives_for_flags(arena, (Strings){flag, 1, 0}), arena_format(arena, "%s\n\n", directive->text)))
            return;
    }
    bool changes_helpers = starts_with_any(name, "_GLIBCXX_USE _GLIBCXX_DEBUG PYBIND11_ TORCH_STABLE TORCH_TARGET");
    if (is_tested && comes_first && !changes_helpers)
        text_format(preamble, "%s\n", directive->text);
    else if (is_tested && !use->reason.why)
        use->reason = because_it_changes_headers(arena, directive);
    else if (comes_first && index_has(&use->index, KEY_WORD, name))
        PUSH(arena, &use->clashes, directive);
}

void weigh_macros(Arena *arena, const Project *project, Tokens tokens, HeaderUse *use) {
    Text preamble = text_new(arena);
    use->clashes.count = 0;
    for (const Token *token = tokens.items; token < use->includes.items[use->includes.count - 1]; token++)
        if (token->kind == TOKEN_DEFINE) weigh_macro(arena, project, token, use, &preamble);
    use->preamble = preamble.data;
}

// After "#define hypot atan2", the headers declare more overloads of atan2.
static bool renames_into(Arena *arena, const Token *directive, const Table *words, const HeaderIndex *index) {
    Tokens line = tokenize(arena, string_bytes(directive->text), ""); // #, define, the name, the body
    if (line.count != 4 || !index_has(index, KEY_NAME, defined_name(arena, directive))) return false;
    const char *body = token_string(arena, &line.items[3]);
    return index_has(index, KEY_NAME, body) && (table_get(words, body) || index_has(index, KEY_CORE_WORD, body));
}

Reason find_clash_in_excerpt(Arena *arena, const HeaderUse *use, const char *excerpt) {
    if (!use->clashes.count) return (Reason){0};
    const HeaderIndex *index = &use->index;
    Tokens tokens = tokenize(arena, string_bytes(excerpt), "");
    Table words = {0};
    add_names(arena, &words, tokens.items, tokens.items + tokens.count);
    EACH(clash, use->clashes) {
        const char *name = defined_name(arena, *clash);
        if (table_get(&words, name) || index_has(index, KEY_CORE_WORD, name) ||
            renames_into(arena, *clash, &words, index))
            return because_it_changes_headers(arena, *clash);
    }
    return (Reason){0};
}

bool study_header_use(Task *task, const Project *project, const HostFlags *flags, Tokens tokens, HeaderUse *out) {
    Arena *arena = task->arena;
    *out = (HeaderUse){.preamble = ""};
    Table seen = {0};
    EACH(token, tokens) {
        if (token->kind != TOKEN_INCLUDE || table_get(&seen, token->text)) continue;
        table_add(arena, &seen, token->text);
        if (is_torch_header(arena, project, token->text)) PUSH(arena, &out->includes, token);
    }
    if (!out->includes.count) return true;
    if (!load_index(task, project, flags, &COMMON_CORE, &out->index)) return false;
    weigh_macros(arena, project, tokens, out);
    return true;
}
