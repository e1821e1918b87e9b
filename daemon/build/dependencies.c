#include "daemon/build/dependencies.h"

#include <stdlib.h>

#include "cache/inputs.h"

void start_dependencies(Task *task, Dependencies *dependencies) {
    *dependencies = (Dependencies){
        .outer = task->dependencies, .lock = PTHREAD_MUTEX_INITIALIZER, .inputs = allocated(json_object())};
    task->dependencies = dependencies;
}

static int compare_digests(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// The order of an entry's inputs counts in its key, so it must not be the order in which threads ended.
void finish_dependencies(Task *task, Product *product) {
    Dependencies *dependencies = task->dependencies;
    Strings digests = {0};
    const char *digest;
    json_t *inputs;
    json_object_foreach(dependencies->inputs, digest, inputs) ADD(task->arena, &digests, digest);
    if (digests.count) qsort((void *)digests.items, digests.count, sizeof *digests.items, compare_digests);
    EACH(each, digests)
        product->is_transient |= !inputs_add_all(product->inputs, json_object_get(dependencies->inputs, *each));
    product->is_transient |= dependencies->is_transient;
    json_decref(dependencies->inputs);
    task->dependencies = dependencies->outer;
}

void depend_on(Task *task, const Product *reading) {
    Dependencies *dependencies = task->dependencies;
    if (!dependencies) return;
    KeyBuilder digest;
    key_start(&digest, get_flag(reading->inputs, "pinned") ? "pinned" : "");
    key_add(&digest, inputs_key(reading->inputs, &(Key){""}).hex);
    const json_t *roots = json_object_get(reading->inputs, "roots");
    for (size_t i = 0; i < json_array_size(roots); i++) key_add(&digest, string_at(roots, i));
    pthread_mutex_lock(&dependencies->lock);
    dependencies->is_transient |=
        reading->is_transient ||
        json_object_set_new(dependencies->inputs, key_finish(&digest).hex, json_deep_copy(reading->inputs)) != 0;
    pthread_mutex_unlock(&dependencies->lock);
}

void depend_on_entry(Task *task, const CacheEntry *entry, const json_t *roots) {
    if (!task->dependencies) return;
    Product moved = {.inputs = arena_json(task->arena, inputs_create(NULL)), .is_transient = is_transient(entry)};
    inherit_inputs(task->arena, &moved, json_object_get(entry->meta, "inputs"), strings_from_json(task->arena, roots));
    depend_on(task, &moved);
}

void inherit_inputs(Arena *arena, Product *product, const json_t *inputs, Strings roots) {
    json_t *moved = arena_json(arena, json_object()), *state;
    const json_t *old_roots = json_object_get(inputs, "roots");
    const char *path;
    json_object_foreach(json_object_get(inputs, "files"), path, state) {
        bool below_a_root = false;
        for (size_t i = 0; i < roots.count && string_at(old_roots, i); i++) {
            const char *rest = path_below(path, string_at(old_roots, i));
            if (rest) json_object_set(moved, arena_format(arena, "%s/%s", roots.items[i], rest), state);
            below_a_root |= rest != NULL;
        }
        if (!below_a_root) json_object_set(moved, path, state);
    }
    const json_t *all = arena_json(arena, json_pack("{s:O,s:b}", "files", moved, "pinned", get_flag(inputs, "pinned")));
    product->is_transient |= !inputs_add_all(product->inputs, all);
}
