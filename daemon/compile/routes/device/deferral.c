#include "daemon/compile/routes/device/deferral.h"

#include "cache/inputs.h"
#include "daemon/compile/routes/device/recipe.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/device/attributes.h"

// __host__ __device__ int width(int n) { TORCH_CHECK(...); ... }   Only the assembler says whether a kernel calls it,
// and then the file must step down.
static bool has_unsprung_trap(const Half *half, Parts parts) {
    EACH(part, parts) {
        const Item *item = part->item;
        if (!part->is_kept) continue;
        bool is_trap = part->form == FORM_SIGNATURE && item->body && (item->marks & (MARK_DEVICE | MARK_CONSTEXPR));
        if (is_trap && (has_name(&half->names, item->name) || is_special_function(item, part->owner))) return true;
        if (has_unsprung_trap(half, part->members)) return true;
    }
    return false;
}

// A recipe has no tokens to plan a respelling from.
static bool needs_respelling(Arena *arena, const DeviceSource *source) {
    Respelling respelling;
    return plan_respelling(arena, source->tokens, false, &respelling).why || respelling.is_needed;
}

// The front end gives no names back, so it is told what the host compiler found.
static DeviceJob check_of(Task *task, const DeviceBuild *build, const Target *target, const DeviceSource *whole) {
    static const char ASSERTION[] = "static_assert(%s == %lluUL, \"the halves differ in a layout\");\n";
    Arena *arena = task->arena;
    DeviceJob check = job_for(task, build, target, whole);
    check.expressions = addresses_of(arena, build->instances);
    check.only_checks = true;
    check.parses_templates = build->unit->project->is_strict;
    Text assertions = text_new(arena);
    for (size_t i = 0; i < build->instances.count; i++)
        text_format(&assertions, ASSERTION, parameter_layout(arena, check.expressions.items[i]),
                    (unsigned long long)build->instances.items[i].layout);
    Table host_values = host_facts(arena, build);
    EACH(fact, target->layouts) {
        uint64_t value;
        const void *bytes = table_find(&host_values, (const char *)&fact->id, sizeof fact->id);
        if (!bytes) continue;
        memcpy(&value, bytes, sizeof value);
        text_format(&assertions, ASSERTION, fact->expression, (unsigned long long)value);
    }
    add_lines(arena, &check, assertions.data);
    return check;
}

static bool add_target(Task *task, const DeviceBuild *build, const Target *target, Recipe *recipe, DeviceJob *check) {
    Arena *arena = task->arena;
    Shard everything = whole_file(build);
    DeviceSource whole = source_for(arena, build, target, &everything);
    if (whole.reason.why || has_unsprung_trap(&target->half.half, target->half.half.parts) ||
        (!build->uses_nvcc && needs_respelling(arena, &whole)))
        return false;
    size_t first = 0;
    EACH(shard, build->shards) {
        PUSH(arena, &recipe->modules,
             (RecipeModule){first, shard->instances.count, source_for(arena, build, target, shard)});
        first += shard->instances.count;
    }
    PUSH(arena, &recipe->modules, (RecipeModule){0, build->instances.count, whole});
    recipe->must_be_one_module |= target->half.must_be_one_module;
    *check = check_of(task, build, target, &whole);
    return true;
}

// Host code may copy to a device variable before any launch, so a file with one that it names is never deferred.
bool defer_kernels(Task *task, DeviceBuild *build) {
    Arena *arena = task->arena;
    Unit *unit = build->unit;
    if (build->instances.count < FEWEST_DEFERRED || unit->host.variables.count) return false;
    Product reading = {.inputs = arena_json(arena, inputs_create(NULL))};
    Recipe recipe = {.path = unit->source->path,
                     .uses_nvcc = build->uses_nvcc,
                     .expressions = addresses_of(arena, build->instances),
                     .inputs = reading.inputs,
                     .architectures = unit->project->architectures};
    DeviceJob *jobs = NEW_ARRAY(arena, DeviceJob, build->targets.count);
    DeviceModule *checks = NEW_ARRAY(arena, DeviceModule, build->targets.count);
    EACH(target, build->targets) {
        if (!add_target(task, build, target, &recipe, &jobs[target - build->targets.items])) return false;
    }
    if (!build_device_jobs(task, jobs, build->targets.count, checks)) return false;
    for (const DeviceModule *check = checks; check < checks + build->targets.count; check++) {
        inherit_inputs(arena, &reading, json_object_get(check->entry->meta, "inputs"), (Strings){0});
        if (is_transient(check->entry) || reading.is_transient) return false;
    }
    Bytes text = write_recipe(task, unit->project, &recipe);
    if (!text.size) return false;
    unit->built.device_log = checks->log;
    build->recipe = text;
    build->shards.count = 0;
    return true;
}
