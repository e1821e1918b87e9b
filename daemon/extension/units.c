#include "daemon/extension/units.h"

#include "daemon/build/timeline/timeline.h"
#include "daemon/compile/routes/helpers.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

typedef struct {
    Unit *unit; // or NULL for a helper
    const Extension *extension;
    Token module; // the unit's PYBIND11_MODULE for this extension, if its `file` is set
} BuildItem;
typedef LIST(BuildItem) BuildItems;

static const char *copy_string(Arena *arena, const char *string) {
    return string ? arena_copy(arena, string, strlen(string)) : NULL;
}

static Strings copy_strings(Arena *arena, Strings strings) {
    Strings copy = {0};
    EACH(string, strings) ADD(arena, &copy, copy_string(arena, *string));
    return copy;
}

static Reason copy_reason(Arena *arena, Reason reason) {
    reason.why = copy_string(arena, reason.why);
    reason.file = copy_string(arena, reason.file);
    return reason;
}

static CacheEntry *keep_entry(Task *task, const CacheEntry *entry) {
    return own_entry(task, cache_entry_retain((CacheEntry *)entry));
}

static Built copy_built(Task *task, const Built *built) {
    Arena *arena = task->arena;
    Built copy = {.id = built->id,
                  .object = keep_entry(task, built->object),
                  .has_stubs = built->has_stubs,
                  .is_nvccs = built->is_nvccs,
                  .device_compiler = copy_string(arena, built->device_compiler),
                  .device_log = copy_string(arena, built->device_log),
                  .why_not_nvrtc = copy_reason(arena, built->why_not_nvrtc),
                  .could_be_lazy = built->could_be_lazy,
                  .missing_include = copy_reason(arena, built->missing_include)};
    memcpy(copy.needs_helper, built->needs_helper, sizeof copy.needs_helper);
    EACH(image, built->images)
        PUSH(arena, &copy.images,
             (Image){.code = {arena_copy(arena, image->code.data, image->code.size), image->code.size},
                     .host_names = copy_strings(arena, image->host_names),
                     .device_names = copy_strings(arena, image->device_names),
                     .is_recipe = image->is_recipe});
    EACH(module, built->modules) PUSH(arena, &copy.modules, keep_entry(task, *module));
    return copy;
}

static void keep_result(Task *task, const Unit *built, BuildItem *job) {
    Arena *arena = task->arena;
    Unit *unit = job->unit;
    unit->has_torch = built->has_torch;
    unit->reaches_tensor = built->reaches_tensor;
    unit->plan = built->plan;
    unit->plan.more_types = (Tokens){0};
    unit->route = built->route;
    unit->reason = copy_reason(arena, built->reason);
    unit->built = copy_built(task, &built->built);
    unit->host.defined_templates = copy_strings(arena, built->host.defined_templates);
    unit->host.borrowed_templates = copy_strings(arena, built->host.borrowed_templates);
    Tokens tokens = built->host_pass.tokens;
    const Token *module = find_word(tokens.items, tokens.items + tokens.count, "PYBIND11_MODULE");
    if (module && is(module + 1, "(") && is(module + 2, unit->project->name))
        job->module = (Token){.file = copy_string(arena, module->file), .line = module->line, .column = module->column};
}

// A unit's tokens and texts may take most of a gigabyte, so they go as soon as it is built.
static bool build_and_keep_result(Task *task, BuildItem *job) {
    Arena *arena = task->arena, own = {0};
    Unit unit = *job->unit;
    work_for_file(task, unit.source->path);
    task->arena = &own;
    bool is_built = build_unit(task, &unit);
    task->arena = arena;
    task->failure = copy_failure(arena, task->failure);
    if (is_built) keep_result(task, &unit, job);
    arena_free(&own);
    if (is_built) mark_file_done(task);
    work_for_file(task, NULL);
    return is_built;
}

bool build_unit_alone(Task *task, Unit *unit) { return build_and_keep_result(task, &(BuildItem){.unit = unit}); }

// The helper takes as long as the precompiled header, so a first build starts it as soon as it looks likely to be
// needed.
static bool run_job(Task *task, void *item) {
    BuildItem *job = item;
    return job->unit ? build_and_keep_result(task, job)
                     : build_helper(task, &job->extension->project, HELPER_MODULES) || !is_cancelled(task);
}

// One file may launch a template kernel that it only declares, and that another instantiates.
static bool share_templates(Task *task, Units units, BuildItems jobs) {
    Strings borrowed = {0};
    EACH(unit, units) strings_extend(task->arena, &borrowed, unit->host.borrowed_templates);
    EACH(job, jobs) {
        Unit *unit = job->unit;
        if (!unit) continue;
        EACH(name, unit->host.defined_templates) {
            if (strings_contain(borrowed, *name)) ADD(task->arena, &unit->shared_templates, *name);
        }
        if (unit->shared_templates.count && unit->built.has_stubs && !unit->project->is_strict &&
            !build_and_keep_result(task, job))
            return false;
    }
    return true;
}

// The linker would say so too, but of a temporary file.
static bool check_one_module(Task *task, BuildItems jobs) {
    const Token *first = NULL;
    EACH(job, jobs) {
        const Token *module = &job->module;
        if (!module->file) continue;
        if (first) {
            LoggedSource logged = logged_source(task, job->unit->project, job->unit->source);
            const char *why = "this is a second PYBIND11_MODULE; the first is at %s:%u, where load_inline puts one if "
                              "it is given `functions`";
            return fail_at(task, &logged, module->file, module->line, module->column + 1U,
                           arena_format(task->arena, why, base_name(first->file), first->line));
        }
        first = module;
    }
    return true;
}

bool build_units(Task *task, const Extension *extension, Units *units) {
    Arena *arena = task->arena;
    bool likely_thin = false;
    EACH(source, extension->project.sources) {
        Unit unit = {.project = &extension->project,
                     .source = source,
                     .roots = source_roots(arena, &extension->project, source)};
        EACH(earlier, *units) unit.namesakes += equal(base_name(earlier->source->path), base_name(source->path));
        PUSH(arena, units, unit);
        likely_thin |= strstr(source->text.data, "PYBIND11_MODULE") && !strstr(source->text.data, "class_") &&
                       !flags_of(&extension->project, source)->why_exact;
    }
    BuildItems jobs = {0};
    EACH(unit, *units) PUSH(arena, &jobs, (BuildItem){.unit = unit, .extension = extension});
    if (likely_thin && extension->project.allows[ROUTE_LEAN]) PUSH(arena, &jobs, (BuildItem){.extension = extension});
    return in_parallel_until_failure(task, run_job, jobs.items, jobs.count, sizeof(BuildItem)) &&
           share_templates(task, *units, jobs) && check_one_module(task, jobs);
}
