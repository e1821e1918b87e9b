#include "daemon/compile/routes/full.h"

#include "daemon/compile/headers/header_use.h"
#include "daemon/compile/routes/host_object.h"
#include "daemon/compile/routes/mistakes.h"

static bool starts_with_extension_header(const HeaderUse *use, Tokens tokens) {
    if (use->reason.why || use->clashes.count) return false;
    for (const Token *token = tokens.items; is_directive(token); token++)
        if (token->kind == TOKEN_INCLUDE && equal(token->text, "torch/extension.h")) return true;
    return false;
}

// Puts a header after the last of PyTorch's, if they all come before the first of these macros. Returns whether it did.
static bool add_header_for(Arena *arena, const HeaderUse *use, const char *macros, const char *header, Tokens *tokens) {
    const Token *block = find_word(tokens->items, tokens->items + tokens->count, macros);
    const Token *last = use->includes.count ? use->includes.items[use->includes.count - 1] : NULL;
    if (!block || !last || last > block) return false;
    Tokens out = {0};
    EACH(token, *tokens) {
        PUSH(arena, &out, *token);
        if (token == last) PUSH(arena, &out, include_at(last, header));
    }
    *tokens = out;
    return true;
}

// So that a later version can replace them. A library that is shipped must keep to the stable interface.
static Tokens with_replaceable_operators(Arena *arena, Unit *unit, const HeaderUse *use, Tokens tokens) {
    if (!add_header_for(arena, use, "TORCH_LIBRARY TORCH_LIBRARY_IMPL TORCH_LIBRARY_FRAGMENT", "kjit/operator_blocks.h",
                        &tokens) &&
        !unit->project->is_portable)
        unit->built.needs_helper[HELPER_OPERATORS] =
            add_header_for(arena, use, "STABLE_TORCH_LIBRARY STABLE_TORCH_LIBRARY_IMPL STABLE_TORCH_LIBRARY_FRAGMENT",
                           "kjit/stable_blocks.h", &tokens);
    return tokens;
}

Verdict compile_full(Task *task, Unit *unit) {
    const HostFlags *flags = flags_of(unit->project, unit->source);
    Tokens tokens = unit->host.tokens;
    HeaderUse use;
    if (!study_header_use(task, unit->project, flags, tokens, &use)) return judge_header_failure(task, unit);
    HostSource source = {.tokens = with_replaceable_operators(task->arena, unit, &use, tokens),
                         .has_torch = use.includes.count};
    Precompiled headers = full_headers(task->arena, unit->project, flags, use.preamble);
    if (starts_with_extension_header(&use, tokens) && !unit->project->is_standalone) source.precompiled = &headers;
    return compile_host_object(task, unit, &source) ? built() : judge_host_failure(task, unit);
}
