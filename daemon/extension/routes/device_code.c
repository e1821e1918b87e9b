#include "daemon/extension/routes/device_code.h"

#include "build_id.h"
#include "cache/inputs.h"
#include "daemon/extension/routes/fatbin.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/kernel/cuda/nvrtc.h"
#include "daemon/kernel/cuda/resources.h"

// A module is worth a run of its own from about this many tokens of kernel bodies, counted once an instance.
enum { TOKENS_PER_SHARD = 2500 };

// One run of NVRTC: a share of the file's kernels, for one target.
typedef struct {
    const Unit *unit;
    const char *target;
    Text text;
    Strings headers, expressions;
    bool uses_runtime;
    CacheEntry *entry;
} Run;

typedef LIST(Instances) Shards;

static bool has_stand_in(void *task, const char *header) {
    return is_file(absolute_path(((Task *)task)->arena, own_headers(task, "nvrtc"), header));
}

static bool make_cubin(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Run *run = context;
    const Extension *extension = run->unit->extension;
    const Source *source = run->unit->source;
    NvccFlags flags = extension->nvcc_flags;
    flags.macros = flags.include_dirs = (Strings){0};
    ADD(arena, &flags.include_dirs, own_headers(task, "extension/device"), own_headers(task, "extension"),
        extension->torch.include_dir);
    NvrtcJob job = {.toolkit = &extension->toolkit,
                    .name = flags.debug || flags.line_info ? source->path : base_name(source->path),
                    .folder = "/",
                    .target = run->target,
                    .text = text_bytes(&run->text),
                    .flags = &flags,
                    .expressions = run->expressions,
                    .headers = run->headers,
                    .uses_runtime = run->uses_runtime};
    NvrtcResult result;
    task->request->compiles++;
    Product reading = {.inputs =
                           arena_json(arena, inputs_create(NULL))}; // all are installed, and count through the key
    if (!run_nvrtc(task, &job, &reading, &result)) return false;
    LoggedSource logged = logged_source(task, extension, source);
    if (!result.succeeded) return fail_with_log(task, result.log, &logged);
    json_object_set_new(product->meta, "log", json_string(without_ptxas_report(arena, result.log)));
    json_object_set_new(product->meta, "lowered", strings_to_json(result.lowered));
    json_object_set_new(product->meta, "ptx_bytes", json_integer((json_int_t)result.ptx.size));
    json_object_set_new(product->meta, "flags", strings_to_json(flags.device));
    product->payload = (Bytes){result.cubin.data, result.cubin.size + result.ptx.size};
    product->source = job.text;
    return true;
}

static bool perform(Task *task, void *item) {
    Run *run = item;
    const Extension *extension = run->unit->extension;
    KeyBuilder key;
    key_start(&key, "device half");
    key_add_number(&key, EXTENSION_RECIPE);
    key_add(&key, KJIT_NVRTC_HEADERS_ID KJIT_EXTENSION_HEADERS_ID);
    key_add(&key, extension->toolkit.identity);
    key_add(&key, extension->torch.identity);
    key_add(&key, run->target);
    key_add(&key, extension->nvcc_flags.standard);
    key_add_strings(&key, extension->nvcc_flags.device);
    key_add_strings(&key, run->expressions);
    key_add(&key, run->text.data);
    Step step = {key_finish(&key), NULL,       "kernels", base_name(run->unit->source->path),
                 run->target,      make_cubin, run,       false};
    run->entry = step_run(task, &step);
    return run->entry;
}

static size_t weight(const DeviceHalf *half, const Instance *instance) {
    const Item *kernel = half->kernels.items[instance->place];
    return (size_t)(kernel->end - kernel->body);
}

// Instances differ much in cost, so there are more shards than cores. Each round of dealing starts one shard later: a
// template's costly arguments recur at a fixed period.
static Shards deal(Task *task, const Unit *unit, const DeviceHalf *half, Instances instances) {
    size_t total = 0;
    bool can_part = !half->has_state && !unit->halves.host.variables.count;
    EACH(instance, instances) {
        total += weight(half, instance);
        const Item *kernel = half->kernels.items[instance->place];
        EACH(other, half->kernels) { // one kernel takes another's address
            if (instance == instances.items || instance[-1].place != instance->place)
                for (const Token *at = (*other)->body; can_part && at < (*other)->end; at++)
                    can_part = !same_text(at, kernel->name);
        }
    }
    size_t count = can_part ? total / TOKENS_PER_SHARD : 1,
           most = task->request->job_limit > 1 ? 3 * (size_t)task->request->job_limit : 1;
    if (count > most) count = most;
    if (count > instances.count) count = instances.count;
    Shards shards = {0};
    do PUSH(task->arena, &shards, (Instances){0});
    while (shards.count < count);
    for (size_t i = 0; i < instances.count; i++)
        PUSH(task->arena, &shards.items[(i + i / shards.count) % shards.count], instances.items[i]);
    return shards;
}

static Run plan_run(Arena *arena, const Unit *unit, DeviceHalf *half, const char *target, Instances share,
                    Instances all) {
    Run run = {.unit = unit, .target = target};
    bool *left_out = NEW_ARRAY(arena, bool, half->kernels.count);
    EACH(instance, all) left_out[instance->place] = !(half->kernels.items[instance->place]->marks & MARK_TEMPLATE);
    EACH(instance, share) left_out[instance->place] = false;
    run.text = print_device_half(arena, half, left_out, &run.headers);
    text_add(&run.text, "\n#line 1 \"<kernels>\"\n");
    EACH(instance, share) {
        ADD(arena, &run.expressions, instance->expression);
        text_format(&run.text,
                    "static_assert(kjit::LayoutOf<%s>::value == %s, \"the halves lay out a kernel's parameters "
                    "differently\");\n",
                    instance->signature, instance->layout);
    }
    EACH(variable, unit->halves.host.variables) ADD(arena, &run.expressions, arena_format(arena, "&::%s", *variable));
    for (const TableSlot *slot = half->names.slots; slot && slot < half->names.slots + half->names.capacity; slot++)
        run.uses_runtime |= slot->key && is_runtime_name(slot->key, slot->length);
    return run;
}

// The runs are those of one shard, one for each architecture.
static Outcome add_image(Task *task, Unit *unit, Instances share, const Run *runs, size_t stride) {
    Arena *arena = task->arena;
    const json_t *lowered = json_object_get(runs->entry->meta, "lowered");
    Image image = {.device_names = strings_from_json(arena, lowered)};
    EACH(instance, share) ADD(arena, &image.host_names, instance->type_name);
    strings_extend(arena, &image.host_names, unit->halves.host.variables);
    size_t count = unit->extension->architectures.list.count;
    CacheEntry **entries = NEW_ARRAY(arena, CacheEntry *, count);
    for (size_t i = 0; i < count; i++) {
        entries[i] = runs[i * stride].entry;
        if (json_equal(lowered, json_object_get(entries[i]->meta, "lowered"))) continue;
        unit->reason = (Reason){"its kernels' symbols differ between architectures", unit->source->path, 1};
        return DECLINED_TO_SPLIT;
    }
    text_add(&unit->log, get_string_or(runs->entry->meta, "log", ""));
    if (!image.host_names.count) return BUILT;
    if (!pack_image(task, unit->extension, entries, &image.code)) return DECLINED_TO_SPLIT;
    PUSH(arena, &unit->images, image);
    return BUILT;
}

static Reason split_for(Task *task, Unit *unit, const char *target, Instances instances, DeviceHalf *half) {
    Text wanted = text_new(task->arena);
    EACH(instance, instances) text_format(&wanted, "%s ", instance->expression);
    Items items;
    *half = (DeviceHalf){.has_stand_in = has_stand_in, .context = task};
    Reason reason = outline_for_device(task, unit->extension, unit->source, target, &unit->reading, &items);
    if (!reason.why)
        reason =
            split_device_half(task->arena, items, tokenize(task->arena, text_bytes(&wanted), unit->source->path), half);
    if (reason.why) return reason;
    Strings names = {0};
    EACH(kernel, half->kernels) ADD(task->arena, &names, token_string(task->arena, (*kernel)->name));
    if (!equal(strings_join(task->arena, names, " "), strings_join(task->arena, unit->halves.host.kernels, " ")))
        return (Reason){"host and device see different kernels", unit->source->path, 1};
    return reason;
}

Outcome compile_device_code(Task *task, Unit *unit, DeviceHalf *half) {
    Arena *arena = task->arena;
    Bytes object;
    Instances instances;
    if (!map_entry(task, unit->object, &object)) return FAILED;
    Reason reason = {read_instances(arena, object, &instances), unit->source->path, 1};
    LIST(Run) runs = {0};
    Shards shards = {0};
    EACH(architecture, unit->extension->architectures.list) {
        if (!reason.why) reason = split_for(task, unit, architecture->target, instances, half);
        if (reason.why) {
            unit->reason = reason;
            return DECLINED_TO_SPLIT;
        }
        if (!half->has_code) return BUILT;
        if (!shards.count) shards = deal(task, unit, half, instances);
        EACH(share, shards) PUSH(arena, &runs, plan_run(arena, unit, half, architecture->target, *share, instances));
    }
    if (!in_parallel(task, perform, runs.items, runs.count, sizeof(Run))) return DECLINED_TO_SPLIT;
    Outcome outcome = BUILT;
    for (size_t i = 0; runs.items && i < shards.count && outcome == BUILT; i++)
        outcome = add_image(task, unit, shards.items[i], runs.items + i, shards.count);
    return outcome;
}
