#include "daemon/extension/routes/device/shards.h"

#include "daemon/extension/routes/device/ptx_state.h"

// A module is worth a run of its own from about this many tokens of kernel bodies, counted once an instance.
enum { TOKENS_FOR_NVRTC = 2048, TOKENS_FOR_NVCC = 8192, LEAST_WEIGHT = 128 };
// However few the cores, a file may have this many.
enum { SHARDS_FOR_NVRTC = 16, SHARDS_FOR_NVCC = 4 };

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

bool needs_one_module(Arena *arena, const Unit *unit, const DeviceHalf *half) {
    return half->has_state || unit->host.variables.count || takes_a_kernels_address(arena, half);
}

// Instances differ much in cost, so a file that is alone has more shards than there are cores. But nvcc reads its
// headers anew for each, which is sheer loss where other files keep the cores busy.
static size_t most_shards(const Task *task, const Unit *unit, const DeviceHalf *half) {
    size_t jobs = (size_t)task->request->job_limit, others = 0;
    EACH(source, unit->extension->sources) others += source->is_cuda && source != unit->source;
    size_t most = half->library.is_real && others >= 2 ? jobs : 3 * jobs;
    size_t least = half->library.is_real ? SHARDS_FOR_NVCC : SHARDS_FOR_NVRTC;
    return most < least ? least : most;
}

// Neighbours stay together, as they share most of their text.
Shards deal_instances(Task *task, const Unit *unit, const DeviceHalf *half, Instances instances) {
    size_t total = 0, most = most_shards(task, unit, half);
    EACH(instance, instances) total += weight(half, instance);
    size_t limit = power_of_two_below(2 * total / most, half->library.is_real ? TOKENS_FOR_NVCC : TOKENS_FOR_NVRTC);
    if (task->request->job_limit < 2 || total < 2 * limit || needs_one_module(task->arena, unit, half))
        limit = SIZE_MAX;
    Shards shards = {0};
    PUSH(task->arena, &shards, (Shard){.has_rest = true});
    size_t filled = 0;
    EACH(instance, instances) {
        if (filled >= limit) {
            PUSH(task->arena, &shards, (Shard){0});
            filled = 0;
        }
        PUSH(task->arena, &shards.items[shards.count - 1].instances, *instance);
        filled += weight(half, instance);
    }
    return shards;
}

bool shards_share_something(Task *task, const DeviceHalf *half, const Run *runs, size_t count) {
    Table owners = {0};
    for (const Run *run = runs; count > 1 && run < runs + count; run++) {
        Bytes cubin, ptx;
        if (!read_run_result(task, run->entry, &cubin, &ptx)) return true;
        PtxState state = read_ptx_state(task->arena, ptx, &half->half.names);
        if (state.calls_through_pointer) return true;
        EACH(variable, state.variables) {
            const Run *owner = table_get(&owners, *variable);
            if (owner && owner != run) return true;
            table_put(task->arena, &owners, *variable, strlen(*variable), run);
        }
    }
    return false;
}
