#include "daemon/compile/routes/device/recipe.h"

#include "cache/inputs.h"
#include "daemon/compile/lazy/envelope.h"

// The shards of one template have one text, which is written once.
static json_t *write_module(Arena *arena, const RecipeModule *module, json_t *texts) {
    const DeviceSource *source = &module->source;
    const char *name = arena_format(arena, "%s", key_of(source->text.data, source->text.size).hex);
    if (!json_object_get(texts, name) && json_object_set_new(texts, name, json_string(source->text.data)) != 0)
        return NULL;
    return json_pack("{s:I,s:I,s:o,s:s,s:s,s:s,s:o,s:b}", "first", (json_int_t)module->first, "count",
                     (json_int_t)module->count, "layouts", strings_to_json(source->layouts), "text", name, "shape",
                     source->shape.hex, "command_line", source->command_line, "headers",
                     strings_to_json(source->headers), "uses_runtime", source->uses_runtime);
}

Bytes write_recipe(Task *task, const Project *project, const Recipe *recipe) {
    Arena *arena = task->arena;
    json_t *texts = arena_json(arena, json_object()), *modules = arena_json(arena, json_array()),
           *targets = arena_json(arena, json_array());
    EACH(module, recipe->modules) {
        if (json_array_append_new(modules, write_module(arena, module, texts)) != 0) return (Bytes){0};
    }
    EACH(architecture, recipe->architectures.list)
        json_array_append_new(targets, json_pack("{s:s,s:b,s:b}", "target", architecture->target, "cubin",
                                                 architecture->wants_cubin, "ptx", architecture->wants_ptx));
    Key tools = identity_of_device_command(project, recipe->uses_nvcc);
    const json_t *all =
        arena_json(arena, json_pack("{s:s,s:s,s:O,s:s,s:s,s:b,s:b,s:o,s:O,s:O,s:O,s:O}", "format", "split", "name",
                                    base_name(recipe->path), "settings", project->lazy_settings, "tools", tools.hex,
                                    "path", recipe->path, "uses_nvcc", recipe->uses_nvcc, "must_be_one_module",
                                    recipe->must_be_one_module, "expressions", strings_to_json(recipe->expressions),
                                    "inputs", recipe->inputs, "targets", targets, "modules", modules, "texts", texts));
    return seal_envelope(task, all, string_bytes(""), true);
}

static Key key_in(const json_t *object, const char *name) { return key_from_digits(get_string(object, name)); }

static RecipeModule read_module(Arena *arena, const json_t *module, const json_t *texts) {
    DeviceSource source = {.text = text_new(arena),
                           .shape = key_in(module, "shape"),
                           .command_line = get_string_or(module, "command_line", ""),
                           .headers = strings_from_json(arena, json_object_get(module, "headers")),
                           .layouts = strings_from_json(arena, json_object_get(module, "layouts")),
                           .uses_runtime = get_flag(module, "uses_runtime")};
    text_add(&source.text, get_string_or(texts, get_string_or(module, "text", ""), ""));
    return (RecipeModule){(size_t)get_integer(module, "first"), (size_t)get_integer(module, "count"), source};
}

static bool is_whole(const Recipe *recipe) {
    size_t targets = recipe->architectures.list.count, instances = recipe->expressions.count;
    EACH(module, recipe->modules) {
        if (module->first > instances || module->count > instances - module->first) return false;
    }
    return recipe->path && targets && recipe->modules.count && recipe->modules.count % targets == 0 &&
           inputs_are_well_formed(recipe->inputs);
}

bool read_recipe(Task *task, const Project *project, const json_t *all, Recipe *out) {
    Arena *arena = task->arena;
    *out = (Recipe){get_string(all, "path"), get_flag(all, "uses_nvcc"), get_flag(all, "must_be_one_module"),
                    strings_from_json(arena, json_object_get(all, "expressions")), json_object_get(all, "inputs")};
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(all, "targets"), i, item) {
        const char *target = get_string_or(item, "target", "");
        if (starts_with(target, "sm_"))
            PUSH(arena, &out->architectures.list,
                 (Architecture){target, get_flag(item, "cubin"), get_flag(item, "ptx")});
    }
    json_array_foreach(json_object_get(all, "modules"), i, item)
        PUSH(arena, &out->modules, read_module(arena, item, json_object_get(all, "texts")));
    if (!is_whole(out)) return task_fail(task, KJIT_ERROR_REQUEST, "this lazy build is damaged: build it again");
    if (equal(identity_of_device_command(project, out->uses_nvcc).hex, key_in(all, "tools").hex) &&
        inputs_hold(out->inputs, json_object_get(out->inputs, "roots"), NULL))
        return true;
    return task_fail(task, KJIT_ERROR_REQUEST,
                     "kjit, a compiler or a header has changed since %s was built lazily: build it again",
                     project->name);
}
