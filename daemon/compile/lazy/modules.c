#include "daemon/compile/lazy/modules.h"

#include "build_id.h"
#include "daemon/compile/lazy/history.h"
#include "daemon/compile/stages/device_reuse.h"
#include "daemon/device/ptx_slices.h"
#include "daemon/support/table.h"

static void start_key(Task *task, const LazyOrder *order, const char *symbol, KeyBuilder *key) {
    key_start(key, "lazy module " KJIT_COMPILE_RECIPE_ID);
    key_add(key, symbol);
    key_add_strings(key, order->recipe->fatbinary);
    EACH(image, order->images) {
        key_add(key, (*image)->target);
        EACH(word, (*image)->ptxas) {
            if (!path_below(*word, STAGE_FOLDER)) key_add(key, *word);
        }
    }
}

static Step step_of(const LazyOrder *order, const KeyBuilder *key) {
    return (Step){.key = key_finish(key),
                  .kind = "kernels",
                  .name = order->recipe->name,
                  .target = order->images.items[0]->target};
}

// ---- The whole file ----

static bool make_whole_module(Task *task, void *context, Product *product) {
    const LazyOrder *order = context;
    Bytes *ptx = NEW_ARRAY(task->arena, Bytes, order->recipe->passes.count);
    if (!compile_to_ptx(task, order, (KernelInstances){0}, ptx)) return false;
    Strings symbols = symbols_of_module(task->arena, read_ptx_module(task->arena, ptx[order->images.items[0]->pass]));
    json_object_set_new(product->meta, "symbols", strings_to_json(symbols));
    return assemble_module(task, order, ptx, &product->payload);
}

static Step whole_step(Task *task, const LazyOrder *order) {
    KeyBuilder key;
    start_key(task, order, NULL, &key);
    EACH(image, order->images) key_add(&key, order->recipe->passes.items[(*image)->pass].whole_digest.hex);
    Step step = step_of(order, &key);
    step.make = make_whole_module;
    step.context = (void *)order;
    return step;
}

bool prepare_whole_file(Task *task, const LazyOrder *order) {
    Step step = whole_step(task, order);
    return step_run(task, &step);
}

// ---- Instances ----

// cicc's front end does much the same for each of a file's instances, so those that are wanted at once share one run.
// It is made by the first of their steps that the fleet's store doesn't answer.
typedef struct {
    const LazyOrder *order;
    KernelInstances instances;
    pthread_mutex_t lock;
    bool has_run;
    Failure failure;
    const PtxModule **modules; // for each pass
    Table *compiled;           // likewise: the symbols that are no placeholders
} Batch;

typedef struct {
    Batch *batch;
    const KernelInstance *instance;
    const CacheEntry *entry; // with no payload, if it must come from the whole file
} Member;

static bool run_batch(Task *task, Batch *batch) {
    Arena *arena = task->arena;
    size_t count = batch->order->recipe->passes.count;
    Bytes *ptx = NEW_ARRAY(arena, Bytes, count);
    batch->modules = NEW_ARRAY(arena, const PtxModule *, count);
    batch->compiled = NEW_ARRAY(arena, Table, count);
    if (!compile_to_ptx(task, batch->order, batch->instances, ptx)) return false;
    for (size_t pass = 0; pass < count; pass++) {
        if (!ptx[pass].size) continue;
        batch->modules[pass] = read_ptx_module(arena, ptx[pass]);
        KernelInstances found = instances_in_ptx(arena, ptx[pass]);
        EACH(instance, found) {
            if (!*instance->id) table_add(arena, &batch->compiled[pass], instance->symbol);
        }
    }
    return true;
}

static bool make_instance(Task *task, void *context, Product *product) {
    const Member *member = context;
    Batch *batch = member->batch;
    pthread_mutex_lock(&batch->lock);
    if (!batch->has_run && !run_batch(task, batch)) batch->failure = task->failure;
    batch->has_run = true;
    pthread_mutex_unlock(&batch->lock);
    if ((task->failure = batch->failure).status) return false;
    const char *symbol = member->instance->symbol;
    Bytes *slices = NEW_ARRAY(task->arena, Bytes, batch->order->recipe->passes.count);
    product->payload = string_bytes("");
    EACH(image, batch->order->images) {
        size_t pass = (*image)->pass;
        if (table_get(&batch->compiled[pass], symbol))
            slices[pass] = slice_of(task->arena, batch->modules[pass], (Strings){.items = &symbol, .count = 1});
        if (!slices[pass].size) return true;
    }
    return assemble_module(task, batch->order, slices, &product->payload);
}

// Its text less other kernels' bodies and plain host functions' bodies. Nothing is worked out about what it reaches.
static Step instance_step(Task *task, const LazyOrder *order, const KernelInstance *instance) {
    KeyBuilder key;
    start_key(task, order, instance->symbol, &key);
    EACH(image, order->images) {
        const RecipePass *pass = &order->recipe->passes.items[(*image)->pass];
        bool is_placed = false;
        EACH(kernel, pass->kernels) {
            if (!equal(kernel->place.hex, instance->place.hex)) continue;
            key_add(&key, kernel->digest.hex);
            is_placed = true;
        }
        key_add(&key, is_placed && !depends_on_host_code(instance->symbol) ? pass->digest.hex : pass->whole_digest.hex);
    }
    return step_of(order, &key);
}

static bool run_member(Task *task, void *item) {
    Member *member = item;
    Step step = instance_step(task, member->batch->order, member->instance);
    step.make = make_instance;
    step.context = member;
    return (member->entry = step_run(task, &step));
}

// Gives the first one's entry. Fails if any does.
static bool build_instances(Task *task, const LazyOrder *order, KernelInstances instances, bool *needs_whole,
                            const CacheEntry **first) {
    Batch batch = {.order = order, .lock = PTHREAD_MUTEX_INITIALIZER};
    Member *members = NEW_ARRAY(task->arena, Member, instances.count);
    for (size_t i = 0; i < instances.count; i++) {
        members[i] = (Member){.batch = &batch, .instance = &instances.items[i]};
        Step step = instance_step(task, order, members[i].instance);
        if (!step_find(task, &step)) PUSH(task->arena, &batch.instances, instances.items[i]);
    }
    bool are_built = in_parallel(task, run_member, members, instances.count, sizeof *members);
    for (size_t i = 0; i < instances.count; i++) *needs_whole |= members[i].entry && !members[i].entry->size;
    *first = instances.count ? members->entry : NULL;
    return are_built;
}

// NULL for a variable, and for a kernel that has no guard.
static const KernelInstance *guarded_instance(const StageRecipe *recipe, const char *symbol) {
    EACH(instance, recipe->instances) {
        if (equal(instance->symbol, symbol)) return *instance->id ? instance : NULL;
    }
    return NULL;
}

bool prepare_symbols(Task *task, const LazyOrder *order, Strings symbols) {
    Step whole = whole_step(task, order);
    if (step_find(task, &whole)) return true;
    KernelInstances instances = {0};
    bool needs_whole = false;
    EACH(symbol, symbols) {
        const KernelInstance *instance = guarded_instance(order->recipe, *symbol);
        if (instance) PUSH(task->arena, &instances, *instance);
        needs_whole |= !instance;
    }
    const CacheEntry *first;
    return (needs_whole || build_instances(task, order, instances, &needs_whole, &first)) &&
           (!needs_whole || step_run(task, &whole));
}

// An error in one of the others must not fail this one.
static const CacheEntry *build_own_module(Task *task, const LazyOrder *order, const KernelInstance *instance) {
    const CacheEntry *entry;
    KernelInstances together = {0}, used = instances_used_before(task, order->recipe, NULL);
    PUSH(task->arena, &together, *instance);
    EACH(other, used) {
        if (!equal(other->symbol, instance->symbol)) PUSH(task->arena, &together, *other);
    }
    bool needs_whole = false;
    build_instances(task, order, together, &needs_whole, &entry);
    if (entry || together.count == 1 || is_cancelled(task)) return entry;
    together.count = 1;
    build_instances(task, order, together, &needs_whole, &entry);
    return entry;
}

static const CacheEntry *find_or_build(Task *task, const LazyOrder *order, const KernelInstance *instance,
                                       bool is_alone) {
    Step whole = whole_step(task, order);
    if (!instance) return step_run(task, &whole);
    Step own = instance_step(task, order, instance);
    const CacheEntry *entry = is_alone ? NULL : step_find(task, &whole);
    if (!entry) entry = step_find(task, &own);
    if (!entry && !is_alone) entry = find_here_or_in_store(task, &whole);
    if (!entry) entry = build_own_module(task, order, instance);
    return entry && !entry->size ? step_run(task, &whole) : entry;
}

bool module_for_symbol(Task *task, const LazyOrder *order, const char *symbol, bool is_alone, LazyModule *out) {
    const KernelInstance *instance = guarded_instance(order->recipe, symbol);
    const CacheEntry *entry = find_or_build(task, order, instance, is_alone);
    if (!entry || !map_entry(task, entry, &out->code)) return false;
    out->symbols = strings_from_json(task->arena, json_object_get(entry->meta, "symbols"));
    if (!json_object_get(entry->meta, "symbols")) ADD(task->arena, &out->symbols, symbol);
    out->device_names = out->symbols;
    if (instance) remember_instance(task, order, instance);
    return strings_contain(out->symbols, symbol) ||
           task_fail(task, KJIT_ERROR_NOT_FOUND, "the device code for this GPU lacks it");
}

// ---- Shards of an eager build ----

typedef struct {
    LazyOrder order;
    const StageShard *shard;
} ShardMaking;

// Empty unless every instance has been compiled, and they can stand alone.
static Bytes slice_of_shard(Arena *arena, const StageShard *shard, Bytes ptx) {
    Strings symbols = {0};
    Table placeholders = {0};
    KernelInstances found = instances_in_ptx(arena, ptx);
    EACH(instance, found) {
        if (*instance->id) table_add(arena, &placeholders, instance->symbol);
    }
    EACH(instance, shard->instances) {
        if (table_get(&placeholders, instance->symbol)) return (Bytes){0};
        ADD(arena, &symbols, instance->symbol);
    }
    strings_extend(arena, &symbols, shard->variables);
    return slice_of(arena, read_ptx_module(arena, ptx), symbols);
}

// The payload is each pass's PTX with a NUL, and then the fatbin. It is empty if the instances can't stand alone.
static bool make_shard(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    ShardMaking *making = context;
    LazyOrder *order = &making->order;
    Text log = text_new(arena), payload = text_new(arena);
    Bytes *ptx = NEW_ARRAY(arena, Bytes, order->recipe->passes.count), fatbin;
    order->log = &log;
    if (!compile_to_ptx(task, order, making->shard->instances, ptx)) return false;
    product->is_provisional = log.size; // cicc's messages name lines, which the key doesn't hold
    product->payload = string_bytes("");
    for (Bytes *pass = ptx; pass < ptx + order->recipe->passes.count; pass++) {
        if (pass->size && !(*pass = slice_of_shard(arena, making->shard, *pass)).size) return true;
        text_add_bytes(&payload, pass->data, pass->size);
        text_add_bytes(&payload, "", 1);
    }
    if (!assemble_module(task, order, ptx, &fatbin)) return false;
    text_add_bytes(&payload, fatbin.data, fatbin.size);
    json_object_set_new(product->meta, "log", json_lossy_string(log.data, log.size));
    product->payload = text_bytes(&payload);
    return true;
}

bool build_shard(Task *task, const LazyOrder *order, StageShard *shard) {
    KeyBuilder key;
    start_key(task, order, "a shard", &key);
    EACH(instance, shard->instances) key_add(&key, instance_step(task, order, instance).key.hex);
    key_add_strings(&key, shard->variables);
    Step step = step_of(order, &key);
    step.make = make_shard;
    step.context = &(ShardMaking){.order = *order, .shard = shard};
    const CacheEntry *entry = step_run(task, &step);
    Bytes rest;
    if (!entry || !entry_payload(task, entry, &rest)) return false;
    shard->log = get_string_or(entry->meta, "log", "");
    shard->ptx = NEW_ARRAY(task->arena, Bytes, order->recipe->passes.count);
    for (Bytes *pass = shard->ptx; pass < shard->ptx + order->recipe->passes.count; pass++) {
        *pass = string_bytes(rest.data);
        if (pass->size >= rest.size) return decline(task, "the instances share a variable or a function's address");
        rest = (Bytes){rest.data + pass->size + 1, rest.size - pass->size - 1};
    }
    shard->fatbin = rest;
    return true;
}
