#include "daemon/extension/routes/device/deferral.h"

#include "cache/inputs.h"
#include "daemon/extension/routes/device/recipe.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/kernel/cuda/attributes.h"

enum { MAX_RECIPE_BYTES = 32 << 20 }; // it must fit in a request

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
static bool needs_respelling(Arena *arena, const Run *run) {
    Respelling respelling;
    return !run->uses_nvcc &&
           (plan_respelling(arena, run->source.tokens, false, &respelling).why || respelling.is_needed);
}

static Run with_own_text(Arena *arena, Run run) {
    Text text = text_new(arena);
    text_add(&text, run.source.text.data);
    run.source.text = text;
    return run;
}

// The front end gives no names back, so it is told what the host compiler found.
static Run check_of(Arena *arena, const DeviceBuild *build, Run whole) {
    static const char ASSERTION[] = "static_assert(%s == %lluUL, \"the halves differ in a layout\");\n";
    Run check = with_own_text(arena, whole);
    check.only_checks = true;
    check.parses_templates = build->unit->extension->is_strict;
    EACH(instance, build->instances)
        text_format(&check.source.text, ASSERTION, parameter_layout(arena, instance),
                    (unsigned long long)instance->layout);
    Table host_values = host_facts(arena, build);
    LayoutFacts layouts = list_layouts(&whole.half->half);
    EACH(fact, layouts) {
        uint64_t value;
        const void *bytes = table_find(&host_values, (const char *)&fact->id, sizeof fact->id);
        if (!bytes) continue;
        memcpy(&value, bytes, sizeof value);
        text_format(&check.source.text, ASSERTION, fact->expression, (unsigned long long)value);
    }
    return check;
}

static RecipeModule module_of(Task *task, const Run *run, size_t first, Instances share) {
    Run eager = with_own_text(task->arena, *run);
    ask_for_layouts(task->arena, &eager, share, list_layouts(&run->half->half));
    return (RecipeModule){first, share.count, key_of_run(task, &eager), run->source, run->uses_runtime};
}

static bool add_target(Task *task, DeviceBuild *build, Target *target, Recipe *recipe, Run *check) {
    Arena *arena = task->arena;
    size_t first = 0;
    if (has_unsprung_trap(&target->half.half, target->half.half.parts)) return false;
    EACH(shard, build->shards) {
        Run run = run_for(arena, build, target, shard);
        if (run.source.reason.why) return false;
        PUSH(arena, &recipe->modules, module_of(task, &run, first, shard->instances));
        first += shard->instances.count;
    }
    Shard everything = whole_file(build);
    Run whole = run_for(arena, build, target, &everything);
    if (whole.source.reason.why || needs_respelling(arena, &whole)) return false;
    PUSH(arena, &recipe->modules, module_of(task, &whole, 0, build->instances));
    recipe->expressions = whole.expressions;
    recipe->has_state |= target->half.has_state;
    *check = check_of(arena, build, whole);
    return true;
}

// Host code may copy to a device variable before any launch, so a file with one that it names is never deferred.
bool defer_kernels(Task *task, DeviceBuild *build) {
    Arena *arena = task->arena;
    Unit *unit = build->unit;
    if (build->instances.count < FEWEST_DEFERRED || unit->host.variables.count) return false;
    Product reading = {.inputs = arena_json(arena, inputs_create(NULL))};
    Recipe recipe = {unit->source->path, build->uses_nvcc, .inputs = reading.inputs,
                     .architectures = unit->extension->architectures};
    Run *checks = NEW_ARRAY(arena, Run, build->targets.count);
    EACH(target, build->targets) {
        if (!add_target(task, build, target, &recipe, &checks[target - build->targets.items])) return false;
    }
    if (!in_parallel_until_failure(task, perform_run, checks, build->targets.count, sizeof(Run))) return false;
    for (const Run *check = checks; check < checks + build->targets.count; check++) {
        inherit_inputs(arena, &reading, json_object_get(check->entry->meta, "inputs"), (Strings){0});
        if (is_transient(check->entry) || reading.is_transient) return false;
    }
    Bytes text = write_recipe(task, unit->extension, &recipe);
    if (!text.size || text.size > MAX_RECIPE_BYTES) return false;
    inherit_inputs(arena, &unit->reading, reading.inputs, (Strings){0});
    unit->built.device_log = checks->log;
    build->recipe = text;
    build->shards.count = 0;
    return true;
}
