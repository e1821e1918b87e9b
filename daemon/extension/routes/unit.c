#include "daemon/extension/routes/unit.h"

#include <stdlib.h>

#include "cache/inputs.h"
#include "daemon/build/memo.h"
#include "daemon/extension/routes/device_code.h"
#include "daemon/extension/routes/exact.h"
#include "daemon/extension/routes/full.h"
#include "daemon/extension/routes/lean.h"
#include "daemon/extension/routes/mistakes.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/host_flags.h"

static void add_object(Task *task, Unit *unit) {
    inherit_inputs(task->arena, &unit->reading, json_object_get(unit->object->meta, "inputs"), unit->roots);
    unit->reading.is_transient |= is_transient(unit->object);
    text_add(&unit->log, get_string_or(unit->object->meta, "log", ""));
}

static Reason first_error(Task *task, const Unit *unit) {
    LoggedSource logged = logged_source(task, unit->extension, unit->source);
    Diagnostics errors = parse_errors(task->arena, task->failure.log ? task->failure.log : "", &logged);
    if (!errors.count)
        return (Reason){arena_format(task->arena, "%.200s", task->failure.message), unit->source->path, 1};
    bool has_place = errors.items->file && *errors.items->file != '<' && !starts_with(errors.items->file, "__nv");
    return (Reason){arena_format(task->arena, "%.200s", errors.items->message),
                    has_place ? errors.items->file : unit->source->path, has_place ? errors.items->line : 1};
}

// Turns a decline that came from a compiler into a reason, or into a failure.
static Outcome weigh_failure(Task *task, Unit *unit, Outcome outcome, const Attempt *attempt) {
    if (outcome == BUILT || outcome == FAILED || !task->failure.status) return outcome;
    if (task->failure.status != KJIT_ERROR_COMPILE || is_plain_mistake(task, unit, attempt)) return FAILED;
    unit->reason = first_error(task, unit);
    return outcome;
}

static Outcome try_fast_route(Task *task, Unit *unit) {
    const HostHalf *host = &unit->halves.host;
    Attempt attempt = {&host->dropped_names, host->drops_headers, false};
    HeaderUse use;
    task->failure = (Failure){0};
    memset(unit->needs_helper, 0, sizeof unit->needs_helper);
    if (!study_header_use(task, unit->extension, flags_of(unit->extension, unit->source), host->tokens, &use))
        return weigh_failure(task, unit, DECLINED_TO_SPLIT, &attempt);
    Outcome outcome = (unit->route == ROUTE_LEAN ? compile_lean : compile_full)(task, unit, &use);
    if (outcome == DECLINED && task->failure.status && (unit->route == ROUTE_FULL || !use.includes.count)) {
        // The compiler had the real headers, which for C++ is all that `exact` would give it.
        if (!unit->source->is_cuda && !strstr(task->failure.message, "-Werror") &&
            !strstr(task->failure.message, "kjit"))
            return FAILED;
        outcome = DECLINED_TO_SPLIT;
    }
    if (outcome == DECLINED && task->failure.status == KJIT_ERROR_COMPILE && unit->source->is_cuda &&
        !real_headers_may_help(task, unit))
        outcome = DECLINED_TO_SPLIT;
    if (outcome != BUILT) return weigh_failure(task, unit, outcome, &attempt);
    if (!unit->source->is_cuda) return BUILT;
    DeviceHalf half = {0};
    task->failure = (Failure){0};
    outcome = compile_device_code(task, unit, &half);
    return weigh_failure(task, unit, outcome,
                         &(Attempt){&half.dropped_names, half.drops_unknown_headers, true, half.parts});
}

// All that the fast routes' attempts depend on.
static Key decline_key(Task *task, const Unit *unit) {
    const Extension *extension = unit->extension;
    const HostFlags *flags = flags_of(extension, unit->source);
    KeyBuilder key;
    key_start(&key, "declined routes");
    key_add_headers(&key, extension, &flags->compiler, flags->dialect);
    key_add_strings(&key, unit->source->is_cuda ? extension->cuda_cflags : extension->cflags);
    key_add_strings(&key, extension->architectures.flags);
    key_add(&key, unit->source->path);
    key_add(&key, unit->source->text.data);
    key_add(&key, inputs_key(unit->reading.inputs, &(Key){""}).hex);
    return key_finish(&key);
}

static Outcome try_fast_routes(Task *task, Unit *unit, Key *remembered) {
    const Extension *extension = unit->extension;
    unit->reason = (Reason){flags_of(extension, unit->source)->why_exact, unit->source->path, 1};
    if (unit->reason.why) return DECLINED;
    unit->reason = split_source(task, extension, unit->source, &unit->reading, &unit->halves);
    if (unit->halves.is_mistake) {
        LoggedSource logged = logged_source(task, extension, unit->source);
        fail_at(task, &logged, unit->reason.file, unit->reason.line, 0, unit->reason.why);
        return FAILED;
    }
    if (unit->reason.why) {
        Reason reason = unit->reason;
        Outcome outcome =
            weigh_failure(task, unit, DECLINED, &(Attempt){&unit->halves.host.dropped_names, true, false});
        unit->reason = reason;
        return outcome;
    }
    Key key = decline_key(task, unit);
    bool has_choice = extension->allows[ROUTE_LEAN] && extension->allows[ROUTE_EXACT];
    const json_t *earlier = has_choice ? recall_memo(task, &key) : NULL;
    if (earlier)
        unit->reason =
            (Reason){get_string(earlier, "why"), get_string(earlier, "file"), (uint32_t)get_integer(earlier, "line")};
    if (has_choice) *remembered = key;
    Outcome outcome = DECLINED;
    for (unit->route = (Route)get_integer(earlier, "route"); unit->route < ROUTE_EXACT && outcome == DECLINED;
         unit->route++) {
        if (extension->allows[unit->route]) outcome = try_fast_route(task, unit);
        if (outcome == BUILT) break;
    }
    return outcome;
}

static bool fall_back(Task *task, Unit *unit) {
    const Reason *reason = &unit->reason;
    Failure fast_failure = task->failure;
    Strings command;
    if (unit->extension->allows[ROUTE_EXACT] && exact_command(task, unit->extension, unit->source, &command)) {
        unit->route = ROUTE_EXACT;
        unit->images.count = 0;
        memset(unit->needs_helper, 0, sizeof unit->needs_helper);
        return (unit->object = compile_exactly(task, unit->extension, unit->source));
    }
    const char *dead_end = unit->extension->allows[ROUTE_EXACT] ? task->failure.message : "KJIT_ROUTE allows no other";
    if (!reason->why) return false;
    const char *what = fast_failure.log
                           ? fast_failure.message
                           : arena_format(task->arena, "%s:%u: %s", reason->file, reason->line, reason->why);
    task_fail(task, KJIT_ERROR_COMPILE, "%s\nA slower route may take %s, but %s.", what, base_name(unit->source->path),
              dead_end);
    task->failure.log = fast_failure.log;
    return false;
}

bool build_unit(Task *task, void *item) {
    Unit *unit = item;
    const Extension *extension = unit->extension;
    unit->log = text_new(task->arena);
    unit->reading.inputs =
        arena_json(task->arena, inputs_create(arena_json(task->arena, strings_to_json(unit->roots))));
    Key key = {""};
    Outcome outcome =
        extension->allows[ROUTE_LEAN] || extension->allows[ROUTE_FULL] ? try_fast_routes(task, unit, &key) : DECLINED;
    if (outcome == FAILED || (outcome != BUILT && !fall_back(task, unit))) {
        add_hint(task, unit);
        return false;
    }
    add_object(task, unit);
    if (unit->route != ROUTE_LEAN && *key.hex && unit->reason.why)
        remember_memo(task, &key,
                      json_pack("{s:i,s:o,s:o,s:i}", "route", unit->route, "why",
                                json_lossy_string(unit->reason.why, strlen(unit->reason.why)), "file",
                                json_lossy_string(unit->reason.file, strlen(unit->reason.file)), "line",
                                unit->reason.line),
                      (Strings){0});
    return true;
}
