#include "daemon/compile/routes/device/shards.h"

#include "daemon/device/ptx_state.h"

// A module is worth a run of its own from about this many tokens of kernel bodies, counted once an instance.
enum { TOKENS_FOR_NVRTC = 2048, TOKENS_FOR_NVCC = 8192, LEAST_WEIGHT = 128 };
// Instances differ much in cost, so a file has more shards than most machines have cores. But nvcc reads its headers
// anew for each, which is sheer loss where other files keep the cores busy.
enum { SHARDS_FOR_NVRTC = 48, SHARDS_FOR_NVCC = 16, FEWEST_FOR_NVCC = 4, NVCC_SHARDS_IN_ALL = 32 };

// Rounded, so that most edits move no instance to another shard.
static size_t power_of_two_below(size_t number, size_t least) {
    while (2 * least <= number) least *= 2;
    return least;
}

static size_t weight(const DeviceHalf *half, const Instance *instance) {
    const Item *kernel = half->kernels.items[instance->place];
    return power_of_two_below((size_t)(kernel->end - kernel->body), LEAST_WEIGHT);
}

static bool takes_a_kernels_address(Arena *arena, const DeviceHalf *half) {
    Table names = {0};
    EACH(kernel, half->kernels) add_names(arena, &names, (*kernel)->name, (*kernel)->name + 1);
    EACH(part, half->half.parts) {
        const Item *item = part->item;
        for (const Token *at = item->body; at && (item->marks & (MARK_GLOBAL | MARK_DEVICE)) && at < item->end; at++)
            if (at->kind == TOKEN_NAME && has_name(&names, at)) return true;
    }
    return false;
}

static bool needs_one_module(Arena *arena, const Unit *unit, const DeviceHalf *half) {
    return half->must_be_one_module || unit->host.variables.count || takes_a_kernels_address(arena, half);
}

static size_t most_shards(const Unit *unit, const DeviceHalf *half) {
    if (!half->library.is_real) return SHARDS_FOR_NVRTC;
    size_t files = 1;
    EACH(source, unit->project->sources) files += source->is_cuda && source != unit->source;
    size_t share = power_of_two_below(NVCC_SHARDS_IN_ALL / files, FEWEST_FOR_NVCC);
    return share < SHARDS_FOR_NVCC ? share : SHARDS_FOR_NVCC;
}

// Neighbours stay together, as they share most of their text.
Shards deal_instances(Arena *arena, const Unit *unit, const DeviceHalf *half, Instances instances) {
    size_t total = 0;
    EACH(instance, instances) total += weight(half, instance);
    size_t limit = power_of_two_below(2 * total / most_shards(unit, half),
                                      half->library.is_real ? TOKENS_FOR_NVCC : TOKENS_FOR_NVRTC);
    if (total < 2 * limit || needs_one_module(arena, unit, half)) limit = SIZE_MAX;
    Shards shards = {0};
    PUSH(arena, &shards, (Shard){.has_unlaunched = true});
    size_t filled = 0;
    EACH(instance, instances) {
        if (filled >= limit) {
            PUSH(arena, &shards, (Shard){0});
            filled = 0;
        }
        PUSH(arena, &shards.items[shards.count - 1].instances, *instance);
        filled += weight(half, instance);
    }
    return shards;
}

bool shards_share_something(Task *task, const DeviceHalf *half, const DeviceModule *modules, size_t count) {
    Table owners = {0};
    for (const DeviceModule *module = modules; count > 1 && module < modules + count; module++) {
        PtxState state = read_ptx_state(task->arena, module->ptx, &half->half.names);
        if (state.calls_through_pointer) return true;
        EACH(variable, state.variables) {
            const DeviceModule *owner = table_get(&owners, *variable);
            if (owner && owner != module) return true;
            table_put(task->arena, &owners, *variable, strlen(*variable), module);
        }
    }
    return false;
}
