// Gives a lazy library a module that has the instance which it is about to use: the cheapest that is sure to behave as
// the whole file's would. That is the whole, if cached; else the instance's shard, if cached; else the instance alone.
// Either of the last two must stand alone (ptx_state.h), so every kernel that shares anything comes from the whole.
#include "daemon/extension/lazy/split_modules.h"

#include "daemon/compile/routes/device/fatbin.h"
#include "daemon/compile/routes/device/recipe.h"
#include "daemon/device/ptx_state.h"
#include "daemon/extension/lazy/settings.h"
#include "daemon/extension/loader/device_passes.h"
#include "daemon/syntax/names.h"

// The same instances, for each architecture.
typedef struct {
    const Project *project;
    const Recipe *recipe;
    size_t module; // among one architecture's
    size_t first, count;
    DeviceModule *modules;
} Choice;

static size_t modules_per_target(const Recipe *recipe) {
    return recipe->modules.count / recipe->architectures.list.count;
}

static const RecipeModule *module_for(const Choice *choice, size_t target) {
    return &choice->recipe->modules.items[target * modules_per_target(choice->recipe) + choice->module];
}

static Choice choose_module(Arena *arena, const Project *project, const Recipe *recipe, size_t place) {
    return (Choice){.project = project,
                    .recipe = recipe,
                    .module = place,
                    .first = recipe->modules.items[place].first,
                    .count = recipe->modules.items[place].count,
                    .modules = NEW_ARRAY(arena, DeviceModule, recipe->architectures.list.count)};
}

static DeviceJob job_for(Task *task, const Choice *choice, size_t target) {
    const Recipe *recipe = choice->recipe;
    const DeviceSource *half = &module_for(choice, target)->source;
    Source source = {.path = recipe->path, .text = string_bytes("")}; // the file may have changed, so it isn't quoted
    DeviceJob job = job_for_half(task, choice->project, &source, recipe->architectures.list.items[target].target,
                                 recipe->uses_nvcc, half);
    Strings addresses = {.items = recipe->expressions.items + choice->first, .count = choice->count};
    ask_for_kernels(task->arena, &job, addresses, (Strings){0}, half->layouts);
    return job;
}

static bool is_cached(Task *task, Choice *choice) {
    for (size_t target = 0; target < choice->recipe->architectures.list.count; target++) {
        DeviceJob job = job_for(task, choice, target);
        if (!find_device_job(task, &job, &choice->modules[target])) return false;
    }
    return true;
}

static bool compile(Task *task, Choice *choice) {
    size_t count = choice->recipe->architectures.list.count;
    DeviceJob *jobs = NEW_ARRAY(task->arena, DeviceJob, count);
    for (size_t target = 0; target < count; target++) jobs[target] = job_for(task, choice, target);
    return build_device_jobs(task, jobs, count, choice->modules);
}

static const char *device_name(const Choice *choice, size_t target, size_t index) {
    Strings names = choice->modules[target].lowered;
    return index < names.count ? names.items[index] : "";
}

static bool shares_nothing(Task *task, const Choice *choice) {
    for (size_t target = 0; target < choice->recipe->architectures.list.count; target++) {
        Tokens tokens = tokenize(task->arena, text_bytes(&module_for(choice, target)->source.text), "");
        Table names = {0};
        add_names(task->arena, &names, tokens.items, tokens.items + tokens.count);
        if (!stands_alone(read_ptx_state(task->arena, choice->modules[target].ptx, &names))) return false;
    }
    return true;
}

static bool choose(Task *task, const Project *project, const Recipe *recipe, size_t instance, bool is_alone,
                   Choice *out) {
    size_t last = modules_per_target(recipe) - 1, place = 0;
    Choice whole = *out = choose_module(task->arena, project, recipe, last);
    if (!is_alone && is_cached(task, out)) return true;
    if (recipe->must_be_one_module) return compile(task, out);
    while (place < last && instance >= recipe->modules.items[place].first + recipe->modules.items[place].count) place++;
    *out = choose_module(task->arena, project, recipe, place);
    if (!is_alone && is_cached(task, out) && shares_nothing(task, out)) return true;
    out->first = instance;
    out->count = 1;
    if (!compile(task, out)) return false;
    if (shares_nothing(task, out)) return true;
    *out = whole;
    return compile(task, out);
}

static bool describe_choice(Task *task, const Choice *choice, LazyModule *out) {
    *out = (LazyModule){0};
    for (size_t i = 0; i < choice->count; i++) {
        const char *name = device_name(choice, 0, i);
        for (size_t target = 1; target < choice->recipe->architectures.list.count; target++)
            if (!equal(name, device_name(choice, target, i)))
                return task_fail(task, KJIT_ERROR_COMPILE,
                                 "its symbol differs between architectures: build it eagerly");
        ADD(task->arena, &out->symbols, choice->recipe->expressions.items[choice->first + i]);
        ADD(task->arena, &out->device_names, name);
    }
    return pack_image(task, choice->project, choice->modules, &out->code);
}

static bool open_recipe(Task *task, const Envelope *envelope, Extension *extension, Recipe *recipe) {
    if (!adopt_lazy_settings(task, json_object_get(envelope->description, "settings")) ||
        !read_extension(task, extension) || !read_recipe(task, &extension->project, envelope->description, recipe))
        return false;
    extension->project.architectures = recipe->architectures;
    if (!study_nvcc(task, extension)) return false;
    return (recipe->uses_nvcc ? extension->project.nvcc : extension->project.toolkit.identity) ||
           task_fail(task, KJIT_ERROR_REQUEST, "the compiler that %s was built lazily for is gone: install it again",
                     extension->project.name);
}

static bool find_module(Task *task, const Project *project, const Recipe *recipe, const char *symbol, bool is_alone,
                        LazyModule *out) {
    Choice choice;
    for (size_t i = 0; i < recipe->expressions.count; i++)
        if (equal(recipe->expressions.items[i], symbol))
            return choose(task, project, recipe, i, is_alone, &choice) && describe_choice(task, &choice, out);
    return task_fail(task, KJIT_ERROR_NOT_FOUND, "the lazy build has no such kernel");
}

Strings symbols_of_split_recipe(Arena *arena, const Envelope *envelope) {
    return strings_from_json(arena, json_object_get(envelope->description, "expressions"));
}

bool split_module_for_symbol(Task *task, const Envelope *envelope, const char *symbol, bool is_alone, LazyModule *out) {
    Extension extension;
    Recipe recipe;
    return open_recipe(task, envelope, &extension, &recipe) &&
           find_module(task, &extension.project, &recipe, symbol, is_alone, out);
}

bool prepare_split_symbols(Task *task, const Envelope *envelope, Strings symbols) {
    Extension extension;
    Recipe recipe;
    LazyModule module;
    if (!open_recipe(task, envelope, &extension, &recipe)) return false;
    if (symbols.count == recipe.expressions.count) {
        Choice whole = choose_module(task->arena, &extension.project, &recipe, modules_per_target(&recipe) - 1);
        return compile(task, &whole) && describe_choice(task, &whole, &module);
    }
    EACH(symbol, symbols) {
        if (!find_module(task, &extension.project, &recipe, *symbol, false, &module)) return false;
    }
    return true;
}
