#include "daemon/compile/lazy/history.h"

#include "daemon/build/memo.h"

static Key name_of_note(const StageRecipe *recipe, const KernelInstance *instance) {
    KeyBuilder key;
    key_start(&key, "used instance");
    key_add(&key, recipe->name);
    key_add(&key, instance->id);
    return key_finish(&key);
}

void remember_instance(Task *task, const LazyOrder *order, const KernelInstance *instance) {
    Key name = name_of_note(order->recipe, instance);
    const char *gpus = strings_join(task->arena, order->gpus, " "), *noted = read_note(task, name.hex);
    if (!noted || !equal(noted, gpus)) write_note(task, name.hex, gpus);
}

KernelInstances instances_used_before(Task *task, const StageRecipe *recipe, Strings *gpus) {
    KernelInstances used = {0};
    EACH(instance, recipe->instances) {
        Key name = name_of_note(recipe, instance);
        const char *noted = *instance->id ? read_note(task, name.hex) : NULL;
        if (!noted) continue;
        PUSH(task->arena, &used, *instance);
        if (gpus) *gpus = strings_split(task->arena, noted, ' ');
    }
    return used;
}
