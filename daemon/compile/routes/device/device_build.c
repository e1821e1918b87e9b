#include "daemon/compile/routes/device/device_build.h"

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/routes/passes.h"
#include "daemon/compile/split/nvrtc_limits.h"
#include "daemon/device/nvrtc.h"
#include "daemon/syntax/lines.h"

static bool has_stand_in(void *target, const char *header) {
    Task *task = ((Target *)target)->task;
    return is_file(absolute_path(task->arena, own_headers(task, "nvrtc"), header));
}

static bool is_reached(void *target, const char *header) {
    return includes_reach(((Target *)target)->pass.installed, header);
}

Verdict read_targets(Task *task, DeviceBuild *build) {
    build->targets.count = 0;
    EACH(architecture, build->unit->project->architectures.list) {
        Target target = {task, architecture};
        Verdict verdict = preprocess_unit(task, build->unit, architecture, &target.pass);
        if (verdict.kind != BUILT) return verdict;
        Reason reason = outline(task->arena, target.pass.tokens, &target.items);
        if (reason.why) return declined(LACKS_NVCC, reason);
        PUSH(task->arena, &build->targets, target);
    }
    return built();
}

// A guessed instance has no signature, and no other kernel of its name.
Strings addresses_of(Arena *arena, Instances instances) {
    Strings addresses = {0};
    EACH(instance, instances) {
        ADD(arena, &addresses,
            instance->signature ? arena_format(arena, "static_cast<%s>(%s)", instance->signature, instance->address)
                                : instance->address);
    }
    return addresses;
}

Reason split_targets(Arena *arena, DeviceBuild *build) {
    const HostHalf *host = &build->unit->host;
    const char *path = build->unit->source->path;
    Tokens wanted =
        tokenize(arena, string_bytes(strings_join(arena, addresses_of(arena, build->instances), " ")), path);
    EACH(target, build->targets) {
        target->half = (DeviceHalf){.library = {build->uses_nvcc, has_stand_in, is_reached, target}};
        Reason reason = split_device_half(arena, target->items, wanted, &target->half);
        if (!reason.why && !build->uses_nvcc) reason = why_nvrtc_cannot(&target->half);
        if (reason.why) return reason;
        bool agrees = target->half.kernels.count == host->kernels.count;
        for (size_t i = 0; agrees && i < host->kernels.count; i++)
            agrees = same_text(target->half.kernels.items[i]->name, host->kernels.items[i]->name);
        if (!agrees) return (Reason){"host and device see different kernels", path, 1};
        target->layouts = list_layouts(&target->half.half);
    }
    return (Reason){0};
}

DeviceSource source_for(Arena *arena, const DeviceBuild *build, const Target *target, const Shard *shard) {
    size_t kernel_count = target->half.kernels.count;
    bool *left_out = NEW_ARRAY(arena, bool, kernel_count + 1);
    memset(left_out, !shard->has_unlaunched, kernel_count);
    EACH(instance, build->instances) left_out[instance->place] = true;
    EACH(instance, shard->instances) left_out[instance->place] = false;
    DeviceSource source = print_device_half(&target->half, left_out);
    if (can_tell_lines(source.tokens, target->pass.installed))
        source.shape = key_of(source.text.data, source.text.size);
    EACH(fact, target->layouts) ADD(arena, &source.layouts, fact->expression);
    const Table *names = &target->half.half.names;
    for (const TableSlot *slot = names->slots; slot && slot < names->slots + names->capacity; slot++)
        source.uses_runtime |= slot->key && is_runtime_name(slot->key, slot->length);
    return source;
}

DeviceJob job_for(Task *task, const DeviceBuild *build, const Target *target, const DeviceSource *source) {
    const Unit *unit = build->unit;
    return job_for_half(task, unit->project, unit->source, target->architecture->target, build->uses_nvcc, source);
}

Table host_facts(Arena *arena, const DeviceBuild *build) {
    Table values = {0};
    Bytes pairs = build->host_layouts;
    for (size_t at = 0; at + 2 * sizeof(uint64_t) <= pairs.size; at += 2 * sizeof(uint64_t))
        table_put(arena, &values, pairs.data + at, sizeof(uint64_t), pairs.data + at + sizeof(uint64_t));
    return values;
}
