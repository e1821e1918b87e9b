#include "daemon/extension/routes/lean.h"

#include "daemon/extension/headers/excerpt.h"
#include "daemon/extension/headers/installed_macros.h"
#include "daemon/extension/routes/helpers.h"
#include "daemon/extension/routes/host_object.h"

// What kjit/thin.h has of pybind11.
static const char THIN_PYBIND[] = "arg none kw_only pos_only call_guard overload_cast literals";
// <math.h> and <stdlib.h> add global overloads of these.
static const char MATHS[] =
    "abs div acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim "
    "floor fma fmax "
    "fmin fmod fpclassify frexp hypot ilogb isfinite isgreater isgreaterequal isinf isless islessequal islessgreater "
    "isnan "
    "isnormal isunordered ldexp lerp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nearbyint "
    "nextafter "
    "nexttoward pow remainder remquo rint round scalbln scalbn signbit sin sinh sqrt tan tanh tgamma trunc";

static Reason reason_at(const Token *token, const char *why) { return (Reason){why, token->file, token->line}; }

static Reason find_groups(Arena *arena, const HeaderUse *use, unsigned *groups, bool *has_casters) {
    *groups = 1U << GROUP_CORE | 1U << GROUP_LIBTORCH;
    EACH(include, use->includes) {
        const char *header = (*include)->text;
        Matches files = index_find(&use->index, KEY_FILE, header, strlen(header));
        if (!files.count)
            return reason_at(*include, arena_format(arena, "<%s> is not among the indexed headers", header));
        *groups |= 1U << use->index.declarations[files.items->place].group;
        *has_casters |= one_of(header, "torch/extension.h torch/torch.h torch/python.h");
    }
    return (Reason){0};
}

static Reason check_bindings(Arena *arena, Tokens tokens, bool has_casters) {
    EACH(token, tokens) {
        if (token->kind != TOKEN_NAME) continue;
        const Token *beyond = NULL;
        bool is_guard = token - tokens.items >= 2 && is(token - 2, "call_guard") && is(token + 2, "gil_scoped_release");
        if (is_any(token, "py pybind11") && is(token + 1, "::") && !is_any(token + 2, THIN_PYBIND) && !is_guard)
            beyond = token + 2;
        if (is(token, "using") && is(token + 1, "namespace") && is_any(token + 2, "py pybind11") && is(token + 3, ";"))
            beyond = token + 2;
        if (is_any(token, "class_ def_submodule")) beyond = token;
        if (beyond)
            return reason_at(beyond,
                             arena_format(arena, "%s is beyond the thin binding layer", token_string(arena, beyond)));
        if (is(token, "PYBIND11_MODULE") && !has_casters)
            return reason_at(token, "it binds functions without <torch/extension.h>");
    }
    return (Reason){0};
}

static bool uses_global_maths(Tokens tokens) {
    EACH(token, tokens) {
        bool is_qualified =
            token - tokens.items >= 2 &&
            (is_any(token - 1, ". ->") || (is(token - 1, "::") && is_any(token - 2, "std at torch c10")));
        if (token->kind == TOKEN_NAME && !is_qualified && is_any(token, MATHS)) return true;
    }
    return false;
}

// PyTorch's headers go. Those of them that include <math.h> or <stdlib.h> leave these behind.
static Reason replace_includes(Arena *arena, const Unit *unit, Tokens *out) {
    static const char *const guards[][2] = {{"_GLIBCXX_STDLIB_H", "stdlib.h"}, {"_GLIBCXX_MATH_H", "math.h"}};
    Tokens tokens = unit->halves.host.tokens;
    Installed *installed = unit->halves.installed;
    bool needs_maths = !unit->source->is_cuda && uses_global_maths(tokens), added[COUNT(guards)] = {false};
    *out = (Tokens){.items = NEW(arena, Token)};
    EACH(token, tokens) {
        if (token->kind != TOKEN_INCLUDE || !is_torch_header(arena, unit->extension, token->text)) {
            PUSH(arena, out, *token);
            continue;
        }
        for (size_t i = 0; needs_maths && i < COUNT(guards); i++) {
            if (added[i]) continue;
            const char *definition;
            Tokens so_far = {tokens.items, (size_t)(token + 1 - tokens.items), 0};
            MacroState state = equal(token->text, "torch/extension.h")
                                   ? MACRO_DEFINED // through Python.h
                                   : installed->macro(installed, guards[i][0], so_far, &definition);
            if (state == MACRO_UNKNOWN) return reason_at(token, "can't tell whether it includes <math.h>");
            added[i] = state == MACRO_DEFINED;
            if (added[i])
                PUSH(arena, out,
                     (Token){guards[i][1], token->file, (uint32_t)strlen(guards[i][1]), token->line, 0, TOKEN_INCLUDE,
                             0});
        }
    }
    return (Reason){0};
}

typedef struct {
    Unit *unit;
    const HostSource *source; // or NULL for a helper
    Helper helper;
} LeanItem;

static bool run_job(Task *task, void *item) {
    const LeanItem *job = item;
    return job->source ? compile_host_object(task, job->unit, job->source)
                       : build_helper(task, job->unit->extension, job->helper) != NULL;
}

static bool compile_with_helpers(Task *task, Unit *unit, const HostSource *source) {
    const Table *names = &unit->halves.host.names;
    unit->needs_helper[HELPER_MODULES] = table_get(names, "PYBIND11_MODULE");
    unit->needs_helper[HELPER_OPERATORS] = any_name_contains(names, "TORCH_LIBRARY");
    unit->needs_helper[HELPER_VARIABLES] =
        table_get(names, "make_variable") || strstr(source->excerpt, "make_variable");
    LIST(LeanItem) jobs = {0};
    PUSH(task->arena, &jobs, (LeanItem){unit, source});
    for (int helper = 0; helper < HELPER_COUNT; helper++)
        if (unit->needs_helper[helper]) PUSH(task->arena, &jobs, (LeanItem){unit, NULL, helper});
    return in_parallel(task, run_job, jobs.items, jobs.count, sizeof(LeanItem));
}

Outcome compile_lean(Task *task, Unit *unit, const HeaderUse *use) {
    Arena *arena = task->arena;
    const HostFlags *flags = flags_of(unit->extension, unit->source);
    HostSource source = {.tokens = unit->halves.host.tokens, .has_torch = use->includes.count};
    if (!source.has_torch) return compile_host_object(task, unit, &source) ? BUILT : DECLINED;

    unsigned groups = 0;
    bool has_casters = false;
    Reason reason = use->reason;
    if (!reason.why) reason = find_groups(arena, use, &groups, &has_casters);
    if (!reason.why) reason = check_bindings(arena, source.tokens, has_casters);
    if (!reason.why) reason = replace_includes(arena, unit, &source.tokens);
    HeaderIndex index = use->index;
    if (!reason.why && *use->preamble && !load_index(task, unit->extension, flags, use->preamble, &index))
        return DECLINED;
    Excerpt excerpt = reason.why ? (Excerpt){.reason = reason} : take_excerpt(arena, &index, source.tokens, groups);
    if (excerpt.reason.why) {
        unit->reason = excerpt.reason;
        return DECLINED;
    }
    Precompiled core = lean_core(arena, unit->extension, flags, use->preamble, &index);
    source.precompiled = &core;
    // Until the C++ frontend declares a namespace of that name, torch::cuda means at::cuda.
    source.excerpt = arena_format(arena, "%s%s", excerpt.text,
                                  has_casters ? "" : "namespace torch::cuda { using namespace at::cuda; }\n");
    return compile_with_helpers(task, unit, &source) ? BUILT : DECLINED;
}
