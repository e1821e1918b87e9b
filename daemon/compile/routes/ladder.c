// The ladder. A source starts on the fastest plan, and each decline says what that plan lacked:
//
//                          split       split, nvcc has the host half      nvcc has the whole file
//     thin bindings        lean        lean                               lean
//     real bindings        lean        lean                               lean
//     real headers         full                                           exact
//
// Every step goes down or right, or gives the excerpt more types, which happens once. So the ladder ends.
// An error that looks like the user's own goes straight to `exact`, unless it is certain (blame.c).
#include "daemon/compile/routes/unit.h"

#include <assert.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/build/memo.h"
#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/routes/device/device_code.h"
#include "daemon/compile/routes/exact.h"
#include "daemon/compile/routes/full.h"
#include "daemon/compile/routes/hints.h"
#include "daemon/compile/routes/lean.h"
#include "daemon/compile/routes/mistakes.h"
#include "daemon/compile/routes/nvcc_object.h"
#include "daemon/compile/routes/passes.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

static const Plan EXACT_PLAN = {REAL_HEADERS, false};

// The stable ABI's headers are lean as they are.
static Route route_of(const Unit *unit, Plan plan) {
    if (plan.headers != REAL_HEADERS) return ROUTE_LEAN;
    if (!plan.is_split) return ROUTE_EXACT;
    return unit->reaches_tensor || !unit->project->allows[ROUTE_LEAN] ? ROUTE_FULL : ROUTE_LEAN;
}

// Only nvcc takes a whole .cu file. Without a tensor's headers an excerpt gains little there, and loses the snapshots
// that files with the same includes share.
static Plan first_possible(const Unit *unit, Plan plan) {
    const Project *project = unit->project;
    if (project->is_launched && !unit->has_torch && (!unit->source->is_cuda || plan.has_nvcc_host)) return EXACT_PLAN;
    bool wants_excerpt = unit->reaches_tensor || (unit->has_torch && !project->allows[ROUTE_EXACT]);
    if (!plan.is_split && !(unit->source->is_cuda && wants_excerpt && project->nvcc)) return EXACT_PLAN;
    if (!project->allows[ROUTE_LEAN]) plan.headers = REAL_HEADERS;
    if (plan.headers == REAL_HEADERS && plan.has_nvcc_host) return EXACT_PLAN;
    return route_of(unit, plan) == ROUTE_FULL && !project->allows[ROUTE_FULL] ? EXACT_PLAN : plan;
}

// Other reasons for nvcc, such as a lambda that a kernel is given, would only come back after a slow compile. In a
// lazy build, the library's kernels should wait too.
static bool may_gain_from_nvcc_host(const Unit *unit) {
    Tokens tokens = unit->host_pass.tokens;
    const Token *end = tokens.items + tokens.count;
    return unit->project->nvcc && !unit->plan.has_nvcc_host && !unit->project->has_lazy_stages &&
           find_word(tokens.items, end, "cub thrust") && find_word(tokens.items, end, "__global__");
}

static Plan next_plan(Task *task, const Unit *unit, const Verdict *verdict) {
    Plan plan = unit->plan;
    switch (verdict->lack) {
    case LACKS_TYPES:
        assert(!plan.more_types.count);
        task->failure = verdict->failure;
        plan.more_types = types_named_in(task, unit);
        break;
    case LACKS_REAL_BINDINGS:
        assert(plan.headers == THIN_BINDINGS);
        plan = (Plan){REAL_BINDINGS, plan.is_split, plan.has_nvcc_host};
        break;
    case LACKS_REAL_HEADERS:
        assert(plan.headers != REAL_HEADERS);
        plan.headers = REAL_HEADERS;
        break;
    case LACKS_NVCC_ON_HOST:
    case LACKS_NVCC:
        assert(plan.is_split);
        plan.is_split = verdict->lack == LACKS_NVCC_ON_HOST && may_gain_from_nvcc_host(unit);
        plan = (Plan){plan.headers, plan.is_split, .has_nvcc_host = plan.is_split};
        break;
    case LACKS_ALL: return EXACT_PLAN;
    }
    return first_possible(unit, plan);
}

static Verdict compile_host(Task *task, Unit *unit) {
    if (unit->plan.has_nvcc_host) return compile_nvcc_object(task, unit);
    return unit->plan.headers == REAL_HEADERS ? compile_full(task, unit) : compile_lean(task, unit);
}

static Verdict try_plan(Task *task, Unit *unit) {
    unit->built = (Built){0};
    task->failure = (Failure){0};
    Verdict verdict = make_host_half(task, unit);
    if (verdict.kind != BUILT) return verdict;
    if (!unit->plan.is_split) return compile_nvcc_object(task, unit);
    return unit->source->is_cuda ? compile_halves(task, unit, compile_host) : compile_host(task, unit);
}

// All that the fast plans' verdicts depend on.
static Key key_of_attempts(Task *task, const Unit *unit) {
    const Project *project = unit->project;
    const HostFlags *flags = flags_of(project, unit->source);
    KeyBuilder key;
    key_start(&key, "declined plans " KJIT_EXTENSION_RECIPE_ID KJIT_NVRTC_HEADERS_ID);
    key_add_headers(&key, project, &flags->compiler, flags->dialect);
    key_add_strings(&key, flags->given);
    key_add_sorted_flags(&key, flags);
    key_add_strings(&key, project->architectures.flags);
    key_add_bytes(&key, project->allows, sizeof project->allows);
    key_add_number(&key, project->device_compiler);
    key_add_number(&key, project->is_launched);
    key_add_number(&key, project->has_lazy_stages + (project->lazy_settings != NULL));
    key_add(&key, project->nvcc ? project->nvcc_passes.digest.hex : NULL);
    key_add(&key, unit->source->path);
    key_add(&key, unit->source->text.data);
    key_add(&key, inputs_key(unit->reading.inputs, &(Key){""}).hex);
    return key_finish(&key);
}

static void remember_plan(Task *task, const Unit *unit, const Key *key) {
    const Reason *reason = &unit->reason;
    remember_memo(task, key,
                  json_pack("{s:i,s:b,s:b,s:o,s:o,s:i}", "headers", unit->plan.headers, "is_split", unit->plan.is_split,
                            "has_nvcc_host", unit->plan.has_nvcc_host, "why",
                            json_lossy_string(reason->why, strlen(reason->why)), "file",
                            json_lossy_string(reason->file, strlen(reason->file)), "line", reason->line),
                  (Strings){0});
}

// A decline leaves the plan at `exact`, as does a mistake that is yet to be confirmed, which alone has a reason.
// `key` is set if the plan that builds is worth remembering.
static Verdict try_fast_plans(Task *task, Unit *unit, Key *key) {
    const Project *project = unit->project;
    unit->reading.inputs =
        arena_json(task->arena, inputs_create(arena_json(task->arena, strings_to_json(unit->roots))));
    unit->plan = EXACT_PLAN;
    unit->reason = (Reason){flags_of(project, unit->source)->why_exact, unit->source->path, 1};
    if (unit->reason.why || (!project->allows[ROUTE_LEAN] && !project->allows[ROUTE_FULL]))
        return declined(LACKS_ALL, unit->reason);
    Verdict verdict = preprocess_unit(task, unit, NULL, &unit->host_pass);
    unit->reason = verdict.reason;
    if (verdict.kind != BUILT) return verdict; // a mistake here is one that the real preprocessor has confirmed
    EACH(token, unit->host_pass.tokens)
        unit->has_torch |= token->kind == TOKEN_INCLUDE && is_torch_header(task->arena, project, token->text);
    unit->reaches_tensor = includes_reach(unit->host_pass.installed, "ATen/core/TensorBase.h");

    *key = key_of_attempts(task, unit);
    const json_t *earlier = recall_memo(task, key);
    unit->plan =
        first_possible(unit, earlier ? (Plan){(HeaderChoice)get_integer(earlier, "headers"),
                                              get_flag(earlier, "is_split"), get_flag(earlier, "has_nvcc_host")}
                                     : (Plan){THIN_BINDINGS, true});
    unit->reason =
        (Reason){get_string(earlier, "why"), get_string(earlier, "file"), (uint32_t)get_integer(earlier, "line")};
    verdict = declined(LACKS_ALL, unit->reason);
    while (route_of(unit, unit->plan) != ROUTE_EXACT && (verdict = try_plan(task, unit)).kind == DECLINED) {
        unit->reason = verdict.reason;
        unit->last_failure = verdict.failure;
        if (verdict.failure.is_crash) *key = (Key){""}; // it may not happen again
        log_progress(task, "stepping down at %s:%u: %s", verdict.reason.file, verdict.reason.line, verdict.reason.why);
        unit->plan = next_plan(task, unit, &verdict);
    }
    if (verdict.kind != MISTAKE || verdict.is_certain) return verdict;
    task->failure = verdict.failure;
    Evidence evidence = gather_evidence(task, unit);
    unit->reason = verdict.reason = reason_from(&evidence);
    unit->plan = EXACT_PLAN;
    if (verdict.failure.is_crash) *key = (Key){""};
    return verdict;
}

// `exact` has stopped at its first error. If that is the one that a fast plan met, that plan's log has the later ones
// too.
static Verdict with_fuller_log(Task *task, const Unit *unit, const Verdict *suspicion) {
    if (task->failure.status != KJIT_ERROR_COMPILE) return failed(task);
    Evidence evidence = gather_evidence(task, unit);
    Reason real = reason_from(&evidence);
    bool is_same = equal(real.file, suspicion->reason.file) && real.line == suspicion->reason.line;
    return is_same ? *suspicion : failed(task);
}

static Verdict build_exactly(Task *task, Unit *unit, const Verdict *decline) {
    const Project *project = unit->project;
    const Source *source = unit->source;
    Strings command;
    if (project->allows[ROUTE_EXACT] && exact_command(task, project, source, &command)) {
        bool expects_error = decline->kind == MISTAKE;
        if (expects_error) // it may take as long as PyTorch would, and the user need not wait for it
            send_progress(task, "%s:%u: %s", decline->reason.file, decline->reason.line, decline->reason.why);
        unit->built =
            (Built){.object = compile_exactly(task, project, source, expects_error), .is_nvccs = source->is_cuda};
        if (source->is_cuda) unit->built.device_compiler = project->torch.rocm_home ? "hipcc" : "nvcc";
        return unit->built.object ? built() : expects_error ? with_fuller_log(task, unit, decline) : failed(task);
    }
    const Reason *reason = &decline->reason;
    if (!reason->why) return failed(task);
    const char *dead_end = project->allows[ROUTE_EXACT] ? task->failure.message : "KJIT_ROUTE allows no other";
    LoggedSource logged = logged_source(task, project, source);
    if (decline->failure.log)
        task->failure = decline->failure;
    else
        fail_at(task, &logged, reason->file, reason->line, 0, reason->why);
    const char *what = decline->failure.log
                           ? decline->failure.message
                           : arena_format(task->arena, "%s:%u: %s", reason->file, reason->line, reason->why);
    task->failure.message = arena_format(task->arena, "%s\nA slower route may take %s if its code is right, but %s.",
                                         what, base_name(source->path), dead_end);
    return failed(task);
}

static Verdict refuse_if_strict(Task *task, const Unit *unit) {
    const Reason *missing = &unit->built.missing_include;
    if (!missing->why || !unit->project->is_strict) return built();
    LoggedSource logged = logged_source(task, unit->project, unit->source);
    fail_at(task, &logged, missing->file, missing->line, 0, missing->why);
    return failed(task);
}

static void finish_unit(Task *task, Unit *unit, const Key *key) {
    unit->route = route_of(unit, unit->plan);
    depend_on(task, &unit->reading);
    if (*key->hex && unit->reason.why) remember_plan(task, unit, key);
}

bool build_unit(Task *task, void *item) {
    Unit *unit = item;
    Key key = {""};
    Verdict verdict = try_fast_plans(task, unit, &key);
    if (verdict.kind == DECLINED || (verdict.kind == MISTAKE && verdict.reason.why))
        verdict = build_exactly(task, unit, &verdict);
    if (verdict.kind == BUILT) verdict = refuse_if_strict(task, unit);
    if (verdict.kind != BUILT) {
        task->failure = verdict.failure;
        add_hint(task, unit);
        return false;
    }
    finish_unit(task, unit, &key);
    return true;
}

Verdict build_unit_quickly(Task *task, Unit *unit) {
    Key key = {""};
    Verdict verdict = try_fast_plans(task, unit, &key);
    if (verdict.kind == BUILT) finish_unit(task, unit, &key);
    return verdict;
}
