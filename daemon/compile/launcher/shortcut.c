#include "daemon/compile/launcher/shortcut.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/compile/launcher/command_project.h"
#include "daemon/compile/launcher/files_read.h"
#include "daemon/compile/launcher/whole_object.h"
#include "daemon/compile/routes/report.h"
#include "daemon/compile/stages/pipeline.h"

static const char *const VARIABLES[] = {"KJIT_ROUTE", "KJIT_DEVICE_COMPILER", "KJIT_STRICT"};

// What `load` lets pass, or makes up for in its own link.
static bool check_unit(Task *task, const Unit *unit) {
    if (unit->built.missing_include.why) return decline(task, "%s", unit->built.missing_include.why);
    if (unit->host.borrowed_templates.count)
        return decline(task, "it launches %s, which another file defines", unit->host.borrowed_templates.items[0]);
    if (!unit->has_torch && *warnings_of(task->arena, unit)) // nvcc's own words cost little here
        return decline(task, "it has warnings");
    EACH(token, unit->host_pass.tokens) {
        if (name_contains(token->text, token->length, "__DATE__ __TIME__")) return decline(task, "it uses the time");
    }
    return true;
}

static bool climb(Task *task, Unit *unit) {
    Verdict verdict = build_unit_quickly(task, unit);
    if (verdict.kind == BUILT) return check_unit(task, unit);
    const char *why = verdict.failure.message ? verdict.failure.message : "";
    return decline(task, "%s", verdict.reason.why ? reason_of(task->arena, unit) : why);
}

// The real compiler may take minutes, for which the tokens and their room must not be held.
static bool climb_or_forget(Task *task, Unit *unit) {
    Arena *arena = task->arena, *own = arena_child(arena);
    task->arena = own;
    bool is_built = climb(task, unit);
    task->arena = arena;
    if (is_built) return true;
    task->failure = copy_failure(arena, task->failure);
    arena_free(own);
    return false;
}

static void set_text(Product *product, const char *name, const char *text) {
    json_object_set_new(product->meta, name, json_lossy_string(text, strlen(text)));
}

static void report(Task *task, Compilation *compilation, const Unit *unit, Product *product) {
    Arena *arena = task->arena;
    Text *errors = &compilation->outcome.errors;
    EACH(warning, compilation->stages.warnings) text_format(errors, "%s\n", *warning);
    const char *warnings = warnings_of(arena, unit), *here = arena_format(arena, "%s/", client_folder(task));
    bool names_from_here = *compilation->source != '/' && strlen(client_folder(task)) > 1;
    text_add(errors, names_from_here ? replace_all(arena, warnings, here, "") : warnings);
    set_text(product, "route", ROUTE_NAMES[unit->route]);
    set_text(product, "compilers", compilers_of(arena, unit));
    set_text(product, "reason", reason_of(arena, unit));
    const Project *project = unit->project;
    bool names_sources =
        flags_of(project, unit->source)->debug || project->nvcc_flags.debug || project->nvcc_flags.line_info;
    bool has_own_names = unit->built.is_nvccs && exports_private_names(product->payload);
    if (names_sources || has_own_names || strstr(errors->data, client_folder(task))) inputs_pin(product->inputs);
}

static bool try_ladder(Task *task, Compilation *compilation, Product *product) {
    double started = note_compiler_start();
    CommandProject named;
    if (!read_command_project(task, compilation, &named)) return false;
    const Source *source = named.project.sources.items;
    Unit unit = {
        .project = &named.project, .source = source, .roots = source_roots(task->arena, &named.project, source)};
    Strings files;
    if (!climb_or_forget(task, &unit) || !list_files_read(task, &named, &unit, &files) ||
        !make_whole_object(task, &unit, files, &product->payload) ||
        !record_files_read(task, compilation, &named, files, started, product))
        return false;
    report(task, compilation, &unit, product);
    return true;
}

static bool make(Task *task, Compilation *compilation, Product *product) {
    if (try_ladder(task, compilation, product)) return true;
    const char *why = task->failure.message;
    set_text(product, "reason", why);
    if (*why)
        log_progress(task, "%s has all of %s: %s", base_name(compilation->program), base_name(compilation->source),
                     why);
    return false;
}

// The key needs no more than the real compiler's would: whichever NVRTC made the object, it stands for that one's.
Shortcut choose_shortcut(Task *task, const Compilation *compilation) {
    if (!find_torch_headers(task, compilation->flags)) return (Shortcut){0};
    KeyBuilder key;
    key_start(&key, "ladder " KJIT_EXTENSION_RECIPE_ID KJIT_EXTENSION_HEADERS_ID KJIT_NVRTC_HEADERS_ID);
    for (size_t i = 0; i < COUNT(VARIABLES); i++) key_add(&key, client_variable(task, VARIABLES[i]));
    return (Shortcut){.key = key_finish(&key), .make = make};
}
