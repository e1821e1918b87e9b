#include "daemon/compile/routes/report.h"

// A `lean` file has real headers only where those are small, as the stable ABI's are.
bool has_missed_plan(const Unit *unit) {
    return unit->route != ROUTE_LEAN || unit->plan.headers == REAL_BINDINGS || uses_nvcc_on_host(&unit->plan);
}

static const char *placed(Arena *arena, const Unit *unit, const Reason *reason) {
    const char *near = path_below(reason->file, unit->roots.items[0]);
    return arena_format(arena, "%s:%u: %s", near ? near : reason->file, reason->line, reason->why);
}

const char *reason_of(Arena *arena, const Unit *unit) {
    if (has_missed_plan(unit))
        return unit->reason.why ? placed(arena, unit, &unit->reason) : "KJIT_ROUTE allows no other";
    const Reason *reason = &unit->built.why_not_nvrtc;
    return reason->why ? arena_format(arena, "%s, so nvcc compiles the kernels", placed(arena, unit, reason)) : "";
}

const char *compilers_of(Arena *arena, const Unit *unit) {
    const char *device = unit->built.device_compiler;
    if (device && !unit->plan.is_split) return device;
    const char *host = unit->built.is_nvccs                                       ? "nvcc"
                       : flags_of(unit->project, unit->source)->compiler.is_clang ? "clang++"
                                                                                  : "g++";
    return device ? arena_format(arena, "%s, %s", host, device) : host;
}

const char *warnings_of(Arena *arena, const Unit *unit) {
    const Built *built = &unit->built;
    return arena_format(arena, "%s%s", built->device_log ? built->device_log : "",
                        get_string_or(built->object->meta, "log", ""));
}
