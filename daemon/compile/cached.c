#include "daemon/compile/cached.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/compile/compilers.h"
#include "daemon/compile/host_compile.h"
#include "daemon/compile/lazy/envelope.h"
#include "daemon/compile/roots.h"
#include "daemon/compile/stages/pipeline.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/compile/tool.h"

// Those that change a compiler's output, beyond what its identity shows.
static const char VARIABLES[] = "CPATH CPLUS_INCLUDE_PATH SOURCE_DATE_EPOCH NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS";
// Those that change only its messages.
static const char WORDING_VARIABLES[] =
    "LC_ALL LC_CTYPE LC_MESSAGES LANG LANGUAGE GCC_COLORS GCC_URLS TERM_URLS GCC_EXTRA_DIAGNOSTIC_OUTPUT";
// Those that add flags or outputs.
static const char UNFOLLOWED_VARIABLES[] =
    "DEPENDENCIES_OUTPUT SUNPRO_DEPENDENCIES GCC_COMPARE_DEBUG CCC_OVERRIDE_OPTIONS";

static Strings settings_of(Task *task, const char *list) {
    Strings names = strings_split(task->arena, list, ' '), settings = {0};
    EACH(name, names) {
        const char *value = client_variable(task, *name);
        if (value) ADD(task->arena, &settings, arena_format(task->arena, "%s=%s", *name, value));
    }
    return settings;
}

static const char *wording(Task *task) { return strings_join(task->arena, settings_of(task, WORDING_VARIABLES), " "); }

typedef struct {
    Compilation *compilation;
    Shortcut shortcut;
} Making;

static bool compile(Task *task, const Making *making, Product *product) {
    Compilation *compilation = making->compilation;
    if (making->shortcut.make && making->shortcut.make(task, compilation, product)) return true;
    task->failure = (Failure){0};
    return !is_cancelled(task) &&
           (compilation->is_nvcc ? compile_by_stages : compile_for_host)(task, compilation, product);
}

static bool make(Task *task, void *context, Product *product) {
    Compilation *compilation = ((const Making *)context)->compilation;
    task->request->compiles++;
    compilation->outcome = new_outcome(task->arena);
    if (!compile(task, context, product)) return false;
    if (names_root_in_key(task, compilation, settings_of(task, VARIABLES))) inputs_pin(product->inputs);
    store_messages(product->meta, &compilation->outcome);
    json_object_set_new(product->meta, "wording", json_string(wording(task)));
    json_object_set_new(product->meta, "flags", strings_to_json(compilation->flags));
    return true;
}

// Debugging information names the working folder as PWD does, where that leads to it through a link.
static const char *alias_of_working_folder(Task *task) {
    const char *given = client_variable(task, "PWD");
    if (!given || equal(given, client_folder(task))) return NULL;
    const char *real = real_path(task->arena, given);
    return real && equal(real, client_folder(task)) ? given : NULL;
}

// The source is an input like any header. Here it keeps its many versions from being tried in turn.
static bool start_key(Task *task, Compilation *compilation, KeyBuilder *key) {
    Bytes source;
    if (!arena_read_file(task->arena, client_path(task, compilation->source), MAX_INPUT_BYTES, &source))
        return decline(task, "%s can't be read", compilation->source);
    key_start(key, "compilation " KJIT_COMPILE_RECIPE_ID);
    key_add(key, compilation->identity);
    key_add_bytes(key, source.data, source.size);
    key_add_command(task, key, compilation);
    key_add_strings(key, settings_of(task, VARIABLES));
    key_add(key, alias_of_working_folder(task));
    key_add_laziness(task, key, compilation->is_lazy);
    const Depfile *depfile = &compilation->depfile;
    bool depfile_kind[] = {depfile->path != NULL, depfile->omits_system_headers, depfile->has_phony_targets};
    key_add_bytes(key, depfile_kind, sizeof depfile_kind);
    if (!compilation->has_hidden_flags) return true;
    if (!ask_for_stages(task, compilation)) return false;
    EACH(stage, compilation->stages.list) {
        key_add_strings(key, stage->command);
        key_add_processor(task, key, stage->command);
    }
    key_add(key, client_folder(task));
    return true;
}

static const char *moved_here(Task *task, const Compilation *compilation, const CacheEntry *entry, const char *member) {
    Strings roots = strings_from_json(task->arena, json_object_get(json_object_get(entry->meta, "inputs"), "roots"));
    return move_paths(task->arena, get_string_or(entry->meta, member, ""), roots, compilation->roots);
}

static bool is_worded_otherwise(Task *task, const CacheEntry *entry) {
    return *get_string_or(entry->meta, "log", "") && !equal(get_string_or(entry->meta, "wording", ""), wording(task));
}

bool wishes_for_lazy(const Task *task) {
    const json_t *asked = json_object_get(task->request->frame.header, "lazy");
    const char *variable = client_variable(task, "KJIT_LAZY");
    return json_is_boolean(asked) ? json_is_true(asked) : variable && !equal(variable, "0");
}

CacheEntry *compile_cached(Task *task, Compilation *compilation, Shortcut shortcut) {
    Strings unfollowed = settings_of(task, UNFOLLOWED_VARIABLES);
    if (unfollowed.count) decline(task, "%s is set", unfollowed.items[0]);
    if (unfollowed.count || !find_compilers(task, compilation)) return NULL;
    choose_roots(task, compilation);
    KeyBuilder key;
    if (!start_key(task, compilation, &key)) return NULL;
    key_add(&key, shortcut.key.hex);
    Step step = {.key = key_finish(&key),
                 .roots = arena_json(task->arena, strings_to_json(compilation->roots)),
                 .kind = "compilation",
                 .name = base_name(compilation->source),
                 .make = make,
                 .context = &(Making){.compilation = compilation, .shortcut = shortcut}};
    CacheEntry *entry = step_run(task, &step);
    if (entry && is_worded_otherwise(task, entry)) { // only a file with warnings is built again for another locale
        key_add(&key, wording(task));
        step.key = key_finish(&key);
        entry = step_run(task, &step);
    }
    if (!entry) return NULL;
    compilation->meta = entry->meta;
    compilation->outcome = new_outcome(task->arena);
    text_add(&compilation->outcome.out, moved_here(task, compilation, entry, "stdout"));
    text_add(&compilation->outcome.errors, moved_here(task, compilation, entry, "log"));
    return entry;
}

const char *depfile_of_entry(Task *task, const Compilation *compilation, const CacheEntry *entry) {
    return arena_format(task->arena, "%s%s", compilation->depfile.target,
                        moved_here(task, compilation, entry, "depfile"));
}
