#include "daemon/build/timeline/timeline.h"
#include "daemon/compile/lazy/modules.h"
#include "daemon/extension/lazy/split_modules.h"
#include "daemon/lazy/operations.h"
#include "daemon/lazy/usage.h"
#include "daemon/syntax/symbols.h"
#include "daemon/toolchain/target.h"
#include "kernels/include/lazy/interface.h"

Strings gpus_of_request(Task *task) {
    Strings given = strings_from_json(task->arena, json_object_get(task->request->frame.header, "gpus")), gpus = {0};
    const char *named = client_variable(task, "KJIT_TARGET");
    if (!given.count) ADD(task->arena, &given, named ? named : detected_target(task));
    EACH(gpu, given) {
        if (starts_with(*gpu, "sm_")) ADD(task->arena, &gpus, *gpu);
    }
    return gpus;
}

// With no GPU in sight nothing can launch, and any of the recipe's will do.
static bool module_of_stages(Task *task, const Envelope *envelope, Use *use, LazyModule *out) {
    StageRecipe recipe;
    LazyOrder order;
    if (!read_stage_recipe(task, envelope, &recipe)) return false;
    use->gpus = gpus_of_request(task);
    if (!use->gpus.count) ADD(task->arena, &use->gpus, gpus_of_recipe(task->arena, &recipe).items[0]);
    return place_order(task, &recipe, use->gpus, &order) &&
           module_for_symbol(task, &order, use->symbol, is_recording(task), out);
}

static Bytes write_reply(Arena *arena, const LazyModule *module) {
    Text reply = text_new(arena);
    KjitReplyHead head = {0};
    text_add_bytes(&reply, (const char *)&head, sizeof head);
    for (size_t i = 0; i < module->symbols.count; i++) {
        text_add_bytes(&reply, module->symbols.items[i], strlen(module->symbols.items[i]) + 1);
        text_add_bytes(&reply, module->device_names.items[i], strlen(module->device_names.items[i]) + 1);
    }
    do text_add_bytes(&reply, "", 1);
    while (reply.size % 16);
    head = (KjitReplyHead){.size = reply.size + module->code.size, .module_offset = reply.size};
    text_add_bytes(&reply, module->code.data, module->code.size);
    memcpy(reply.data, &head, sizeof head);
    return text_bytes(&reply);
}

bool compile_at_first_use(Task *task, Frame *reply) {
    Arena *arena = task->arena;
    Envelope envelope;
    Use use = {.symbol = get_string(task->request->frame.header, "symbol")};
    if (!use.symbol) return task_fail(task, KJIT_ERROR_REQUEST, "a first use needs a \"symbol\"");
    if (!open_envelope(task, task->request->frame.payload, &envelope)) return false;
    use.file = get_string_or(envelope.description, "name", "");
    const char *kernel = demangle(arena, use.symbol + (*use.symbol == '&'));
    start_timeline(task, BUILD_FIRST_USE, kernel + (starts_with(kernel, "void ") ? strlen("void ") : 0), 1);
    LazyModule module;
    bool is_ready = is_stage_recipe(&envelope)
                        ? module_of_stages(task, &envelope, &use, &module)
                        : split_module_for_symbol(task, &envelope, use.symbol, is_recording(task), &module);
    cache_count(task->request->service->cache, COUNTER_COMPILES, task->request->compiles);
    if (!is_ready) {
        task->failure.message = arena_format(arena, "%s, of %s: %s", kernel, use.file, task->failure.message);
        return false;
    }
    if (is_recording(task)) record_use(task, &use);
    *reply = (Frame){json_object(), write_reply(arena, &module)};
    return true;
}
