#include "daemon/extension/routes/device/reuse.h"

#include "daemon/build/memo.h"
#include "daemon/extension/routes/device/instance_keys.h"
#include "daemon/extension/routes/device/ptx_state.h"

typedef enum { EDITED, BESIDE_AN_EDIT, REUSED } Standing;

// It only says where to look: the modules' own records decide what is taken. Many users give each version of an
// extension a name of its own, so a file is known by its name and its first kernel's.
static Key key_of_history(Task *task, const DeviceBuild *build) {
    const Unit *unit = build->unit;
    KeyBuilder key;
    key_start(&key, "last modules");
    key_add(&key, base_name(unit->source->path));
    key_add(&key, token_string(task->arena, unit->host.kernels.items[0]->name));
    EACH(target, build->targets)
        key_add(&key, key_of_run(task, &(Run){unit, target->architecture->target, build->uses_nvcc}).hex);
    return key_finish(&key);
}

void remember_modules(Task *task, const DeviceBuild *build) {
    Strings keys = {0};
    EACH(run, build->runs) ADD(task->arena, &keys, get_string_or(run->entry->meta, "run", ""));
    Key question = key_of_history(task, build);
    remember_memo(task, &question, strings_to_json(keys), (Strings){0});
}

// One for each target, or NULL if any has left the cache.
static CacheEntry **find_modules(Task *task, const DeviceBuild *build, const json_t *keys, size_t shard) {
    size_t shard_count = json_array_size(keys) / build->targets.count;
    CacheEntry **modules = NEW_ARRAY(task->arena, CacheEntry *, build->targets.count);
    for (size_t i = 0; i < build->targets.count; i++) {
        Step step = {.key = key_from_digits(string_at(keys, i * shard_count + shard))};
        if (!*step.key.hex || !(modules[i] = step_find(task, &step))) return NULL;
    }
    return modules;
}

static bool all_have(const DeviceBuild *build, CacheEntry **modules, const Instance *instance) {
    EACH(target, build->targets) {
        if (place_in_module(*modules++, &target->instance_keys[instance->number]) < 0) return false;
    }
    return true;
}

// Through an address, a kernel could reach another's old code. A variable is likely to be shared with what is compiled
// anew, and finding that out would cost a compile.
static bool may_be_parted(Task *task, const DeviceBuild *build, const Shard *shard) {
    EACH(target, build->targets) {
        const CacheEntry *module = shard->modules[target - build->targets.items];
        Bytes cubin, ptx;
        if (!read_run_result(task, module, &cubin, &ptx)) return false;
        PtxState state = read_ptx_state(task->arena, ptx, &target->half.half.names);
        if (shard->instances.count == instances_in_module(module)) state.variables.count = 0;
        if (!stands_alone(state)) return false;
    }
    return true;
}

static Shard claim_instances(Task *task, const DeviceBuild *build, CacheEntry **modules, Standing *standings) {
    Shard shard = {.has_rest = true, .modules = modules};
    EACH(target, build->targets) shard.has_rest &= has_checked_the_rest(target, modules[target - build->targets.items]);
    EACH(instance, build->instances) {
        if (standings[instance->number] != REUSED && all_have(build, modules, instance))
            PUSH(task->arena, &shard.instances, *instance);
    }
    if ((!shard.instances.count && !shard.has_rest) || !may_be_parted(task, build, &shard)) return (Shard){0};
    bool is_current = true;
    EACH(target, build->targets) is_current &= has_same_surroundings(task, build, target, *modules++);
    EACH(instance, shard.instances) standings[instance->number] = is_current ? REUSED : BESIDE_AN_EDIT;
    return is_current ? shard : (Shard){0};
}

static void deal_again(Task *task, const DeviceBuild *build, const Standing *standings, Standing wanted, Shards *out) {
    Instances instances = {0};
    EACH(instance, build->instances) {
        if (standings[instance->number] == wanted) PUSH(task->arena, &instances, *instance);
    }
    if (!instances.count) return;
    Shards shards = deal_instances(task, build->unit, &build->targets.items->half, instances);
    EACH(shard, shards) PUSH(task->arena, out, (Shard){shard->instances});
}

// What merely shared a module with an edited function is compiled apart from its callers, so the next edit spares it.
void reuse_modules(Task *task, DeviceBuild *build) {
    Arena *arena = task->arena;
    Key question = key_of_history(task, build);
    const json_t *keys = peek_at_memo(task, &question);
    Standing *standings = NEW_ARRAY(arena, Standing, build->instances.count);
    Shards kept = {0}, shards = {0};
    bool has_rest = false, has_unedited = false;
    for (size_t i = 0; i < json_array_size(keys) / build->targets.count; i++) {
        CacheEntry **modules = find_modules(task, build, keys, i);
        Shard shard = modules ? claim_instances(task, build, modules, standings) : (Shard){0};
        if (shard.modules) PUSH(arena, &kept, shard);
        has_rest |= shard.has_rest;
    }
    EACH(instance, build->instances) has_unedited |= standings[instance->number] != EDITED;
    if (!has_unedited) return;
    deal_again(task, build, standings, EDITED, &shards);
    deal_again(task, build, standings, BESIDE_AN_EDIT, &shards);
    if (!has_rest && !shards.count) PUSH(arena, &shards, (Shard){0});
    if (!has_rest) shards.items->has_rest = true;
    EACH(shard, kept) PUSH(arena, &shards, *shard);
    build->shards = shards;
}
