#include "daemon/compile/routes/lean.h"

#include "daemon/compile/headers/autograd_code.h"
#include "daemon/compile/headers/excerpt.h"
#include "daemon/compile/headers/header_survey.h"
#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/headers/late_overloads.h"
#include "daemon/compile/headers/openmp.h"
#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/routes/helpers.h"
#include "daemon/compile/routes/host_object.h"
#include "daemon/compile/routes/mistakes.h"
#include "daemon/compile/split/device_headers.h"
#include "daemon/support/compiler_messages.h"

// What kjit/thin.h has of pybind11.
static const char THIN_PYBIND[] = "arg none kw_only pos_only call_guard overload_cast literals";
// <math.h> and <stdlib.h> add global overloads of these.
static const char MATHS[] =
    "abs div acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim "
    "floor fma fmax fmin fmod fpclassify frexp hypot ilogb isfinite isgreater isgreaterequal isinf isless islessequal "
    "islessgreater isnan isnormal isunordered ldexp lerp lgamma llrint llround log log10 log1p log2 logb lrint lround "
    "modf nearbyint nextafter nexttoward pow remainder remquo rint round scalbln scalbn signbit sin sinh sqrt tan tanh "
    "tgamma trunc";

static bool has_casters(const Unit *unit) {
    return includes_reach(unit->host_pass.installed, "torch/csrc/utils/pybind.h");
}

// Its headers double the core, so other files take what little they reach of them from the excerpt.
static bool uses_dispatcher(const Unit *unit) {
    return any_name_contains(&unit->host.names, "TORCH_LIBRARY RegisterOperators CustomClassHolder Dispatcher");
}

// nvcc has no precompiled headers, so a layer would gain it nothing.
static bool defines_autograd_function(const Unit *unit) {
    return !uses_nvcc_on_host(&unit->plan) && table_get(&unit->host.names, "AutogradContext") &&
           table_get(&unit->host.names, "Function");
}

// pybind11's headers need none of PyTorch's, so they can stay where they are.
static bool stays_in_place(const char *header) { return starts_with(header, "pybind11/"); }

static Reason check_thin_bindings(Arena *arena, const Unit *unit, Tokens tokens) {
    bool binds = table_get(&unit->host.names, "py") || any_name_contains(&unit->host.names, "pybind11 PYBIND11_");
    EACH(token, tokens) {
        const Token *beyond = NULL;
        if (binds && token->kind == TOKEN_INCLUDE && stays_in_place(token->text) &&
            !(one_of(token->text, "pybind11/pybind11.h pybind11/stl.h") && has_casters(unit)))
            return because_of(token, arena_format(arena, "<%s> needs all of pybind11", token->text));
        if (token->kind != TOKEN_NAME) continue;
        bool is_guard = token - tokens.items >= 2 && is(token - 2, "call_guard") && is(token + 1, "::") &&
                        is(token + 2, "gil_scoped_release");
        if (is_any(token, "py pybind11") && is(token + 1, "::") && !is_any(token + 2, THIN_PYBIND) && !is_guard)
            beyond = token + 2;
        if (is(token, "using") && is(token + 1, "namespace") && is_any(token + 2, "py pybind11") && is(token + 3, ";"))
            beyond = token + 2;
        if (is_any(token, "class_ def_submodule")) beyond = token;
        if (beyond)
            return because_of(beyond, arena_format(arena, "%s needs all of pybind11", token_string(arena, beyond)));
        if (is(token, "PYBIND11_MODULE") && !has_casters(unit))
            return because_of(token, "it binds functions without <torch/extension.h>");
    }
    return (Reason){0};
}

// It includes nothing, and counts on the user's earlier includes, which have become the excerpt that follows it.
static const char *needed_before(const Unit *unit, const char *header) {
    static const char STATE[] = "ATen/cuda/PhiloxCudaState.h";
    bool is_needed =
        equal(header, "ATen/cuda/detail/UnpackRaw.cuh") && includes_reach(unit->host_pass.installed, STATE);
    return is_needed ? STATE : NULL;
}

// A header that the index lacks is read as it is, with the core. So is device code, whose attributes the index has
// lost.
static Verdict choose_core(Task *task, const Unit *unit, const HeaderUse *use, Core *core, unsigned *groups) {
    Arena *arena = task->arena;
    const HostFlags *flags = flags_of(unit->project, unit->source);
    Text includes = text_new(arena);
    *core = (Core){.macros = use->preamble, .is_thin = unit->plan.headers == THIN_BINDINGS};
    core->has_autograd = !core->is_thin && defines_autograd_function(unit);
    if (!core->is_thin && has_casters(unit)) text_add(&includes, REAL_BINDINGS_INCLUDE);
    if (!core->is_thin && (!has_casters(unit) || uses_dispatcher(unit)))
        text_add(&includes, "#include <torch/library.h>\n");
    *groups = 1U << GROUP_CORE | 1U << GROUP_LIBTORCH;
    EACH(include, use->includes) {
        const char *header = (*include)->text;
        Matches files = index_find(&use->index, KEY_FILE, header, strlen(header));
        if (files.count) *groups |= 1U << use->index.declarations[files.items->place].group;
        if (stays_in_place(header) ||
            (files.count && !(uses_nvcc_on_host(&unit->plan) && is_torch_device_header(header))))
            continue;
        HeaderSurvey survey;
        if (!survey_header(task, unit->project, flags, header, NULL, &survey)) return failed(task);
        if (survey_reaches(&survey, "torch/all.h") || survey_reaches(&survey, "torch/csrc/stable/library.h"))
            return declined(LACKS_REAL_HEADERS,
                            because_of(*include, arena_format(arena, "<%s> needs all of PyTorch's headers", header)));
        if (core->is_thin &&
            (survey_reaches(&survey, "pybind11/pybind11.h") || survey_reaches(&survey, "torch/library.h")))
            return declined(
                LACKS_REAL_BINDINGS,
                because_of(*include, arena_format(arena, "<%s> needs all of pybind11 or torch/library.h", header)));
        if (needed_before(unit, header)) text_format(&includes, "#include <%s>\n", needed_before(unit, header));
        text_format(&includes, "#include <%s>\n", header);
        *groups |= 1U << GROUP_CUDA;
    }
    core->includes = includes.data;
    return built();
}

static Tokens joined(Arena *arena, Tokens first, Tokens second) {
    if (!second.count) return first;
    Tokens both = {0};
    EACH(token, first) PUSH(arena, &both, *token);
    EACH(token, second) PUSH(arena, &both, *token);
    return both;
}

Verdict choose_lean_headers(Task *task, Unit *unit, Tokens code, LeanHeaders *out) {
    Arena *arena = task->arena;
    const Project *project = unit->project;
    const HostFlags *flags = flags_of(project, unit->source);
    HeaderUse use;
    if (!study_header_use(task, project, flags, code, &use)) return judge_header_failure(task, unit);
    if (use.reason.why) return declined(LACKS_REAL_HEADERS, use.reason);
    Reason reason = unit->plan.headers == THIN_BINDINGS ? check_thin_bindings(arena, unit, code) : (Reason){0};
    if (reason.why) return declined(LACKS_REAL_BINDINGS, reason);
    Core core;
    unsigned groups;
    Verdict verdict = choose_core(task, unit, &use, &core, &groups);
    if (verdict.kind != BUILT) return verdict;
    if ((*core.macros || *core.includes) && !load_index(task, project, flags, &core, &use.index))
        return judge_header_failure(task, unit);
    if (*core.includes) weigh_macros(arena, project, code, &use);
    if (use.reason.why || !equal(use.preamble, core.macros))
        return declined(LACKS_REAL_HEADERS, because_of(use.includes.items[0], "a macro changes PyTorch's headers"));

    Excerpt excerpt = take_excerpt(arena, &use.index, joined(arena, code, unit->plan.more_types), groups);
    if (excerpt.reason.why) return declined(core.is_thin ? LACKS_REAL_BINDINGS : LACKS_REAL_HEADERS, excerpt.reason);
    reason = find_clash_in_excerpt(arena, &use, excerpt.text);
    if (reason.why) return declined(LACKS_REAL_HEADERS, reason);
    unit->built.missing_include =
        find_unincluded_name(arena, &use.index, unit->host_pass.tokens, unit->host_pass.installed);
    out->core = lean_core(arena, project, flags, &core, &use.index);
    const Token *overload = find_late_overload(arena, &use.index, unit->host_pass.tokens);
    if (overload) out->core.instantiates = false;
    if (overload)
        log_progress(task, "%s:%u may change the headers' templates, so they are instantiated again", overload->file,
                     overload->line);
    // Until the C++ frontend declares a namespace of that name, torch::cuda means at::cuda.
    bool has_frontend = includes_reach(unit->host_pass.installed, "torch/cuda.h");
    bool has_real_operators = !core.is_thin && any_name_contains(&unit->host.names, "TORCH_LIBRARY");
    out->excerpt =
        arena_format(arena, "%s%s%s", has_real_operators ? "#include <kjit/operator_blocks.h>\n" : "", excerpt.text,
                     has_frontend ? "" : "namespace torch::cuda { using namespace at::cuda; }\n");

    const Table *names = &unit->host.names;
    bool *needs_helper = unit->built.needs_helper;
    needs_helper[HELPER_MODULES] = core.is_thin && table_get(names, "PYBIND11_MODULE");
    needs_helper[HELPER_OPERATORS] = core.is_thin && any_name_contains(names, "TORCH_LIBRARY");
    needs_helper[HELPER_VARIABLES] =
        core.is_thin && (table_get(names, "make_variable") || strstr(out->excerpt, "make_variable"));
    return built();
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

static bool is_replaced(Arena *arena, const Unit *unit, const Token *token) {
    return token->kind == TOKEN_INCLUDE && is_torch_header(arena, unit->project, token->text) &&
           !(stays_in_place(token->text) && unit->plan.headers == REAL_BINDINGS);
}

// Those of PyTorch's headers that include <math.h> or <stdlib.h> leave these behind. Asking takes a second, so that is
// done once for a run of them.
bool without_torch_includes(Arena *arena, const Unit *unit, Tokens tokens, Tokens *out) {
    static const char *const guards[][2] = {{"_GLIBCXX_STDLIB_H", "stdlib.h"}, {"_GLIBCXX_MATH_H", "math.h"}};
    bool needs_maths = !unit->source->is_cuda && uses_global_maths(tokens), added[COUNT(guards)] = {false};
    *out = (Tokens){.items = NEW(arena, Token)};
    Table seen = {0};
    const char *latest = NULL; // of the run's headers, the last that is included for the first time
    bool has_python = false;   // which includes both
    EACH(token, tokens) {
        if (!is_replaced(arena, unit, token)) {
            PUSH(arena, out, *token);
            continue;
        }
        if (!table_get(&seen, token->text)) latest = token->text;
        table_add(arena, &seen, token->text);
        has_python |= equal(token->text, "torch/extension.h");
        if (!needs_maths || !latest || is_replaced(arena, unit, token + 1)) continue;
        for (size_t i = 0; i < COUNT(guards); i++) {
            if (added[i]) continue;
            MacroState state =
                has_python ? MACRO_DEFINED : guard_after_include(unit->host_pass.installed, latest, guards[i][0]);
            if (state == MACRO_UNKNOWN) return false;
            added[i] = state == MACRO_DEFINED;
            if (added[i]) PUSH(arena, out, include_at(token, guards[i][1]));
        }
    }
    return true;
}

typedef struct {
    Unit *unit;
    const HostSource *source;    // or NULL for a helper
    const Precompiled *autograd; // for autograd's helper; else NULL, and `helper` says which
    Helper helper;
} LeanItem;

// An installed macro or header may hide a specialisation, as PYBIND11_MAKE_OPAQUE does.
static bool compile_over_core(Task *task, Unit *unit, HostSource source) {
    if (compile_host_object(task, unit, &source)) return true;
    if (!source.precompiled || !source.precompiled->instantiates ||
        !compiler_says(task->failure.log, SAYS_AFTER_INSTANTIATION))
        return false;
    Precompiled plain = *source.precompiled;
    plain.instantiates = false;
    source.precompiled = &plain;
    task->failure = (Failure){0};
    return compile_host_object(task, unit, &source);
}

static bool run_item(Task *task, void *item) {
    const LeanItem *job = item;
    if (job->source) return compile_over_core(task, job->unit, *job->source);
    if (job->autograd) return build_autograd_code(task, job->autograd);
    return build_helper(task, job->unit->project, job->helper);
}

Verdict compile_lean(Task *task, Unit *unit) {
    HostSource source = {.tokens = unit->host.tokens, .has_torch = unit->has_torch};
    LeanHeaders headers = {.excerpt = ""};
    if (source.has_torch) {
        Verdict verdict = choose_lean_headers(task, unit, source.tokens, &headers);
        if (verdict.kind != BUILT) return verdict;
        if (!without_torch_includes(task->arena, unit, source.tokens, &source.tokens))
            return declined(LACKS_REAL_HEADERS,
                            (Reason){"can't tell whether it includes <math.h>", unit->source->path, 1});
        if (unit->plan.more_types.count && strlen(headers.excerpt) == unit->excerpt_bytes) {
            task->failure = unit->last_failure; // it had them all
            return judge_host_failure(task, unit);
        }
        unit->excerpt_bytes = strlen(headers.excerpt);
        if (!unit->source->is_cuda && !drop_unused_openmp(task, &headers.core, headers.excerpt, source.tokens))
            return failed(task);
        Helper pybind11 = has_ndebug(&headers.core) ? HELPER_PYBIND11_NDEBUG : HELPER_PYBIND11;
        unit->built.needs_helper[pybind11] = leaves_out_pybind11(&headers.core);
        source.precompiled = &headers.core;
        source.excerpt = headers.excerpt;
    }
    LIST(LeanItem) items = {0};
    PUSH(task->arena, &items, (LeanItem){.unit = unit, .source = &source});
    if (source.precompiled && leaves_out_autograd(task->arena, source.precompiled))
        PUSH(task->arena, &items, (LeanItem){.autograd = source.precompiled});
    for (int helper = 0; helper < HELPER_COUNT; helper++)
        if (unit->built.needs_helper[helper]) PUSH(task->arena, &items, (LeanItem){.unit = unit, .helper = helper});
    return in_parallel(task, run_item, items.items, items.count, sizeof(LeanItem)) ? built()
                                                                                   : judge_host_failure(task, unit);
}
