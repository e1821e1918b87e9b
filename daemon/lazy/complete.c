#include "daemon/build/timeline/timeline.h"
#include "daemon/compile/lazy/modules.h"
#include "daemon/extension/lazy/split_modules.h"
#include "daemon/lazy/operations.h"
#include "daemon/lazy/usage.h"

typedef struct {
    Envelopes envelopes;
    const Uses *only; // or NULL
    Strings gpus;
    atomic_size_t next;
} Completion;

static const char *file_of(const Envelope *envelope) { return get_string_or(envelope->description, "name", ""); }

// Files of one name may be several, so each takes the symbols that it has. `gpus` may be NULL.
static Strings symbols_used(Arena *arena, const Uses *uses, const Envelope *envelope, Strings present,
                            const char *gpus) {
    Strings symbols = {0};
    EACH(use, *uses) {
        if (equal(use->file, file_of(envelope)) && strings_contain(present, use->symbol) &&
            !strings_contain(symbols, use->symbol) && (!gpus || equal(gpus, strings_join(arena, use->gpus, " "))))
            ADD(arena, &symbols, use->symbol);
    }
    return symbols;
}

static bool complete_uses(Task *task, const StageRecipe *recipe, const Uses *uses) {
    Arena *arena = task->arena;
    Strings present = {0}, done = {0};
    EACH(instance, recipe->instances) ADD(arena, &present, instance->symbol);
    strings_extend(arena, &present, recipe->variables);
    EACH(use, *uses) {
        const char *gpus = strings_join(arena, use->gpus, " ");
        if (strings_contain(done, gpus)) continue;
        ADD(arena, &done, gpus);
        Strings symbols = symbols_used(arena, uses, &recipe->envelope, present, gpus);
        LazyOrder order;
        if (symbols.count && (!place_order(task, recipe, use->gpus, &order) || !prepare_symbols(task, &order, symbols)))
            return false;
    }
    return true;
}

static bool complete_stages(Task *task, const Completion *completion, const Envelope *envelope) {
    StageRecipe recipe;
    if (!read_stage_recipe(task, envelope, &recipe)) return false;
    if (completion->only) return complete_uses(task, &recipe, completion->only);
    Strings gpus = completion->gpus.count ? completion->gpus : gpus_of_recipe(task->arena, &recipe);
    EACH(gpu, gpus) {
        LazyOrder order;
        if (!place_order(task, &recipe, (Strings){.items = gpu, .count = 1}, &order) ||
            !prepare_whole_file(task, &order))
            return false;
    }
    return true;
}

// A large library's texts and PTX would not fit in memory together, so each file has an arena of its own.
static bool take_files(Task *task, void *item) {
    Completion *completion = *(Completion **)item;
    for (size_t i; (i = completion->next++) < completion->envelopes.count;) {
        const Envelope *envelope = &completion->envelopes.items[i];
        if (!is_stage_recipe(envelope)) continue;
        Arena own = {0}, *outer = task->arena;
        task->arena = &own;
        bool is_complete = complete_stages(task, completion, envelope);
        task->arena = outer;
        if (!is_complete) task_fail(task, task->failure.status, "%s: %s", file_of(envelope), task->failure.message);
        arena_free(&own);
        if (!is_complete) return false;
        mark_part_done(task);
    }
    return true;
}

// One by one and last, as each rewrites the request with its build's settings.
static bool complete_split_files(Task *task, const Completion *completion) {
    EACH(envelope, completion->envelopes) {
        if (is_stage_recipe(envelope)) continue;
        Strings symbols = symbols_of_split_recipe(task->arena, envelope);
        if (completion->only) symbols = symbols_used(task->arena, completion->only, envelope, symbols, NULL);
        if (symbols.count && !prepare_split_symbols(task, envelope, symbols)) return false;
        mark_part_done(task);
    }
    return true;
}

bool complete_libraries(Task *task, Frame *reply) {
    Arena *arena = task->arena;
    const json_t *header = task->request->frame.header;
    Strings libraries;
    const char *only;
    Uses uses = {0};
    if (!read_list(task, header, "libraries", &libraries) || !read_text(task, header, "only", &only) ||
        (only && !read_uses(task, only, &uses)))
        return false;
    Completion completion = {.only = only ? &uses : NULL, .gpus = gpus_of_request(task)};
    EACH(library, libraries) {
        const char *path = client_path(task, *library);
        Bytes file;
        if (!is_file(path)) return task_fail(task, KJIT_ERROR_NOT_FOUND, "there is no file %s", *library);
        if (!map_output(task, path, &file)) return false;
        Envelopes found = envelopes_in(task, file);
        EACH(envelope, found) PUSH(arena, &completion.envelopes, *envelope);
    }
    start_timeline(task, BUILD_COMMAND, libraries.count ? base_name(libraries.items[0]) : "",
                   completion.envelopes.count);
    LIST(Completion *) workers = {0};
    while (workers.count < (size_t)task->request->job_limit) PUSH(arena, &workers, &completion);
    bool is_complete = in_parallel(task, take_files, (void *)workers.items, workers.count, sizeof(Completion *)) &&
                       complete_split_files(task, &completion);
    cache_count(task->request->service->cache, COUNTER_COMPILES, task->request->compiles);
    if (is_complete)
        reply->header = json_pack("{s:I,s:i}", "files", (json_int_t)completion.envelopes.count, "compiles",
                                  (int)task->request->compiles);
    return is_complete;
}
