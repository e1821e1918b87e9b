#include "daemon/compile/lazy/stage_recipe.h"

#include "daemon/device/ptx_slices.h"

#define FORMAT "stages 1"
static const char IMAGE[] = "--image3=kind=";

// ---- Writing ----

static json_t *arguments_of(const Stage *stage) {
    json_t *words = json_array();
    for (const char **word = stage->command.items + 1; *word; word++)
        if (!equal(*word, "--gen_module_id_file") && json_array_append_new(words, json_string(*word)) != 0) {
            json_decref(words);
            return NULL;
        }
    return words;
}

// The options leave out the names of files, so a copy of the source elsewhere has the same digest.
static Key digest_of_pass(Task *task, const TextPass *pass, const Tools *tools) {
    const Stage *stage = pass->job->run.stage;
    KeyBuilder key;
    key_start(&key, "pass");
    key_add(&key, tools->identity.hex);
    key_add_strings(&key, stage->options);
    key_add(&key, pass->parts.device_digest.hex);
    return key_finish(&key);
}

static json_t *write_pass(Task *task, const TextPass *pass, const Tools *tools, const char *module_id, Text *texts) {
    const Stage *stage = pass->job->run.stage;
    json_t *kernels = json_array();
    EACH(kernel, pass->parts.kernels)
        json_array_append_new(kernels, json_pack("{s:I,s:I,s:b,s:s,s:s}", "start", (json_int_t)kernel->start, "end",
                                                 (json_int_t)kernel->end, "is_template", kernel->is_template, "place",
                                                 kernel->place.hex, "digest", kernel->digest.hex));
    Key digest = digest_of_pass(task, pass, tools);
    KeyBuilder whole;
    key_start(&whole, digest.hex);
    key_add(&whole, module_id);
    key_add(&whole, pass->parts.host_digest.hex);
    EACH(kernel, pass->parts.kernels) key_add(&whole, kernel->digest.hex);
    json_int_t offset = (json_int_t)texts->size;
    text_add_bytes(texts, pass->text.data, pass->text.size + 1);
    return json_pack("{s:o,s:s,s:s,s:I,s:I,s:o,s:s,s:s}", "cicc", arguments_of(stage), "input", base_name(stage->input),
                     "output", base_name(stage->output), "offset", offset, "size", (json_int_t)pass->text.size,
                     "kernels", kernels, "digest", digest.hex, "whole_digest", key_finish(&whole).hex);
}

// --image3=kind=elf,sm=90a,file=/kjit-stages/a.sm_90a.cubin
static json_t *write_image(Arena *arena, const FilePasses *passes, const char *option) {
    const char *kind = option + strlen(IMAGE), *number = strstr(kind, ",sm="), *path = strstr(kind, ",file=");
    bool is_ptx = starts_with(kind, "ptx,");
    if (!number || !path || (!is_ptx && !starts_with(kind, "elf,"))) return NULL;
    number += strlen(",sm=");
    path += strlen(",file=");
    const Stage *ptxas = NULL;
    EACH(job, passes->jobs) {
        const Stage *stage = job->run.stage;
        if (stage->kind == STAGE_PTXAS && stage->input && stage->output && equal(stage->output, path)) ptxas = stage;
    }
    const char *target = arena_format(arena, "%s_%.*s", is_ptx ? "compute" : "sm", (int)strcspn(number, ","), number);
    EACH(pass, passes->devices) {
        if (is_ptx == !ptxas && equal(pass->job->run.stage->output, ptxas ? ptxas->input : path))
            return json_pack("{s:s,s:I,s:s,s:s,s:o}", "target", target, "pass",
                             (json_int_t)(pass - passes->devices.items), "option", option, "file", base_name(path),
                             "ptxas", ptxas ? arguments_of(ptxas) : json_array());
    }
    return NULL;
}

static json_t *write_tools(const Tools *tools) {
    Strings paths = {.items = (const char **)tools->paths, .count = TOOL_COUNT};
    return json_pack("{s:s,s:s,s:o,s:s}", "version", tools->version, "root", tools->root, "paths",
                     strings_to_json(paths), "identity", tools->identity.hex);
}

Bytes write_stage_recipe(Task *task, const FilePasses *passes, Bytes skeleton_ptx) {
    Arena *arena = task->arena;
    Tools tools;
    Bytes module_id;
    if (!tools_of_passes(task, passes, &tools) || !read_stage_file(task, passes, passes->module_id, &module_id))
        return (Bytes){0};
    json_t *all_passes = arena_json(arena, json_array()), *images = arena_json(arena, json_array()),
           *all_instances = arena_json(arena, json_array());
    Text texts = text_new(arena);
    EACH(pass, passes->devices) {
        if (json_array_append_new(all_passes, write_pass(task, pass, &tools, module_id.data, &texts)))
            return (Bytes){0};
    }
    const Stage *fatbinary = passes->fatbinary->run.stage;
    Strings packing = {0};
    for (const char **word = fatbinary->command.items + 1; *word; word++) {
        if (starts_with(*word, "--image")) {
            if (!starts_with(*word, IMAGE) || json_array_append_new(images, write_image(arena, passes, *word)))
                return (Bytes){0};
        } else if (!starts_with_any(*word, "--embedded-fatbin --create --ident")) {
            ADD(arena, &packing, *word);
        }
    }
    KernelInstances instances = instances_in_ptx(arena, skeleton_ptx);
    Strings variables = variables_of_module(arena, read_ptx_module(arena, skeleton_ptx));
    EACH(instance, instances)
        json_array_append_new(all_instances, json_pack("{s:s,s:s,s:s}", "symbol", instance->symbol, "id", instance->id,
                                                       "place", instance->place.hex));
    const json_t *description =
        arena_json(arena, json_pack("{s:s,s:s,s:o,s:s,s:s,s:O,s:O,s:o,s:O,s:o}", "format", FORMAT, "name",
                                    compilation_name(passes->compilation), "tools", write_tools(&tools),
                                    "module_id_file", passes->module_id, "module_id", module_id.data, "passes",
                                    all_passes, "images", images, "fatbinary", strings_to_json(packing), "instances",
                                    all_instances, "variables", strings_to_json(variables)));
    return seal_envelope(task, description, text_bytes(&texts), passes->compilation->raises);
}

// ---- Reading ----

static Key key_in(const json_t *object, const char *name) { return key_from_digits(get_string(object, name)); }
static size_t size_in(const json_t *object, const char *name) { return (size_t)get_integer(object, name); }

static const char *file_in(const json_t *object, const char *name) {
    return base_name(get_string_or(object, name, ""));
}

static Strings strings_in(Arena *arena, const json_t *object, const char *name) {
    return strings_from_json(arena, json_object_get(object, name));
}

static bool read_pass(Arena *arena, const json_t *pass, StageRecipe *out) {
    RecipePass read = {.cicc = strings_in(arena, pass, "cicc"),
                       .input = file_in(pass, "input"),
                       .output = file_in(pass, "output"),
                       .offset = size_in(pass, "offset"),
                       .size = size_in(pass, "size"),
                       .digest = key_in(pass, "digest"),
                       .whole_digest = key_in(pass, "whole_digest")};
    size_t i, earlier_end = 0;
    const json_t *kernel;
    json_array_foreach(json_object_get(pass, "kernels"), i, kernel) {
        KernelBody body = {.start = size_in(kernel, "start"),
                           .end = size_in(kernel, "end"),
                           .is_template = get_flag(kernel, "is_template"),
                           .place = key_in(kernel, "place"),
                           .digest = key_in(kernel, "digest")};
        if (body.start < earlier_end || body.end < body.start || body.end > read.size) return false;
        earlier_end = body.end;
        PUSH(arena, &read.kernels, body);
    }
    PUSH(arena, &out->passes, read);
    return true;
}

static bool read_image(Arena *arena, const json_t *image, StageRecipe *out) {
    RecipeImage read = {.target = get_string_or(image, "target", ""),
                        .pass = size_in(image, "pass"),
                        .option = get_string_or(image, "option", ""),
                        .file = file_in(image, "file"),
                        .ptxas = strings_in(arena, image, "ptxas")};
    PUSH(arena, &out->images, read);
    return read.pass < out->passes.count && strchr(read.target, '_');
}

static bool read_tools(const json_t *tools, Tools *out) {
    *out = (Tools){.version = get_string(tools, "version"),
                   .root = get_string(tools, "root"),
                   .identity = key_in(tools, "identity")};
    for (size_t tool = 0; tool < TOOL_COUNT; tool++)
        if (!(out->paths[tool] = string_at(json_object_get(tools, "paths"), tool))) return false;
    return out->version && out->root;
}

bool is_stage_recipe(const Envelope *envelope) {
    return equal(get_string_or(envelope->description, "format", ""), FORMAT);
}

bool read_stage_recipe(Task *task, const Envelope *envelope, StageRecipe *out) {
    Arena *arena = task->arena;
    const json_t *all = envelope->description, *item;
    *out = (StageRecipe){.envelope = *envelope,
                         .name = file_in(all, "name"),
                         .module_id_file = file_in(all, "module_id_file"),
                         .module_id = get_string_or(all, "module_id", ""),
                         .fatbinary = strings_in(arena, all, "fatbinary"),
                         .variables = strings_in(arena, all, "variables")};
    bool is_whole = read_tools(json_object_get(all, "tools"), &out->tools);
    size_t i;
    json_array_foreach(json_object_get(all, "passes"), i, item) is_whole &= read_pass(arena, item, out);
    json_array_foreach(json_object_get(all, "images"), i, item) is_whole &= read_image(arena, item, out);
    json_array_foreach(json_object_get(all, "instances"), i, item)
        PUSH(arena, &out->instances,
             (KernelInstance){.symbol = get_string_or(item, "symbol", ""),
                              .id = get_string_or(item, "id", ""),
                              .place = key_in(item, "place")});
    return (is_whole && out->images.count) ||
           task_fail(task, KJIT_ERROR_REQUEST, "this lazy build is damaged: build it again");
}
