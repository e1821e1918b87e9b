#include "daemon/extension/routes/device/device_build.h"

#include "daemon/extension/headers/installed_macros.h"
#include "daemon/extension/routes/passes.h"
#include "daemon/extension/split/nvrtc_limits.h"
#include "daemon/kernel/cuda/nvrtc.h"

static bool has_stand_in(void *target, const char *header) {
    Task *task = ((Target *)target)->task;
    return is_file(absolute_path(task->arena, own_headers(task, "nvrtc"), header));
}

static bool is_reached(void *target, const char *header) {
    return includes_reach(((Target *)target)->pass.installed, header);
}

Verdict read_targets(Task *task, DeviceBuild *build) {
    build->targets.count = 0;
    EACH(architecture, build->unit->extension->architectures.list) {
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
const char *expression_for(Arena *arena, const Instance *instance) {
    return instance->signature ? arena_format(arena, "static_cast<%s>(%s)", instance->signature, instance->address)
                               : instance->address;
}

static Reason split_for(Arena *arena, const DeviceBuild *build, Target *target, Instances share, Text wanted,
                        DeviceHalf *half) {
    EACH(instance, share) text_format(&wanted, " %s", expression_for(arena, instance));
    half->library = (DeviceLibrary){build->uses_nvcc, has_stand_in, is_reached, target};
    return split_device_half(arena, target->items, tokenize(arena, text_bytes(&wanted), build->unit->source->path),
                             half);
}

Reason split_targets(Arena *arena, DeviceBuild *build) {
    const HostHalf *host = &build->unit->host;
    EACH(target, build->targets) {
        target->half = (DeviceHalf){0};
        Reason reason = split_for(arena, build, target, build->instances, text_new(arena), &target->half);
        if (!reason.why && !build->uses_nvcc) reason = why_nvrtc_cannot(&target->half);
        if (reason.why) return reason;
        bool agrees = target->half.kernels.count == host->kernels.count;
        for (size_t i = 0; agrees && i < host->kernels.count; i++)
            agrees = same_text(target->half.kernels.items[i]->name, host->kernels.items[i]->name);
        if (!agrees) return (Reason){"host and device see different kernels", build->unit->source->path, 1};
    }
    return (Reason){0};
}

// What no launched kernel reaches must still be checked, so one shard has it.
static Text unreached_names(Arena *arena, const DeviceBuild *build, Target *target, bool *left_out) {
    const DeviceHalf *whole = &target->half;
    bool *is_unlaunched = NEW_ARRAY(arena, bool, whole->kernels.count + 1);
    memset(is_unlaunched, true, whole->kernels.count);
    EACH(instance, build->instances) is_unlaunched[instance->place] = false;
    for (size_t place = 0; place < whole->kernels.count; place++) left_out[place] &= !is_unlaunched[place];
    DeviceHalf launched = {.left_out = is_unlaunched};
    split_for(arena, build, target, build->instances, text_new(arena), &launched);
    Text names = text_new(arena);
    EACH(part, launched.half.parts) {
        if (part->is_whole_if_named && part->form != FORM_WHOLE && !(part->item->marks & MARK_HOST))
            text_format(&names, " %s", token_string(arena, part->item->name));
    }
    return names;
}

Run run_for(Arena *arena, const DeviceBuild *build, Target *target, const Shard *shard) {
    const DeviceHalf *half = &target->half;
    if (shard->instances.count < build->instances.count || !shard->has_rest) {
        bool *left_out = NEW_ARRAY(arena, bool, half->kernels.count + 1);
        memset(left_out, true, half->kernels.count);
        EACH(instance, shard->instances) left_out[instance->place] = false;
        Text wanted = shard->has_rest ? unreached_names(arena, build, target, left_out) : text_new(arena);
        if (shard->more_names) text_add(&wanted, shard->more_names);
        DeviceHalf *part = NEW(arena, DeviceHalf);
        part->left_out = left_out;
        split_for(arena, build, target, shard->instances, wanted, part);
        half = part;
    }
    Run run = {build->unit, target->architecture->target, build->uses_nvcc, print_device_half(half), .half = half};
    EACH(instance, shard->instances) ADD(arena, &run.expressions, expression_for(arena, instance));
    EACH(variable, build->unit->host.variables) ADD(arena, &run.expressions, arena_format(arena, "&::%s", *variable));
    const Table *names = &half->half.names;
    for (const TableSlot *slot = names->slots; slot && slot < names->slots + names->capacity; slot++)
        run.uses_runtime |= slot->key && is_runtime_name(slot->key, slot->length);
    text_add(&run.source.text, "\n#line 1 \"<kernels>\"\n");
    return run;
}

const char *parameter_layout(Arena *arena, const Instance *instance) {
    return arena_format(arena, "::kjit::LayoutOf<decltype(%s)>::value", expression_for(arena, instance));
}

// NVRTC's expressions are not preprocessed, so the numbers are worked out in the text.
void ask_for_layouts(Arena *arena, Run *run, Instances share, LayoutFacts layouts) {
    Strings numbers = {0};
    EACH(instance, share) ADD(arena, &numbers, parameter_layout(arena, instance));
    EACH(fact, layouts) ADD(arena, &numbers, fact->expression);
    EACH(number, numbers) {
        text_format(&run->source.text, "constexpr unsigned long kjit_number_%td = %s;\n", number - numbers.items,
                    *number);
        ADD(arena, &run->expressions, arena_format(arena, "&::kjit::fact<kjit_number_%td>", number - numbers.items));
    }
}

Table host_facts(Arena *arena, const DeviceBuild *build) {
    Table values = {0};
    Bytes pairs = build->host_layouts;
    for (size_t at = 0; at + 2 * sizeof(uint64_t) <= pairs.size; at += 2 * sizeof(uint64_t))
        table_put(arena, &values, pairs.data + at, sizeof(uint64_t), pairs.data + at + sizeof(uint64_t));
    return values;
}
