#include "daemon/compile/lazy/order.h"

#include "daemon/compile/lazy/packing.h"
#include "daemon/compile/snapshot/snapshot.h"
#include "daemon/toolchain/target.h"

Strings gpus_of_recipe(Arena *arena, const StageRecipe *recipe) {
    Strings gpus = {0};
    EACH(image, recipe->images) {
        const char *gpu = arena_format(arena, "sm_%ld", number_of_target(image->target));
        if (!strings_contain(gpus, gpu)) ADD(arena, &gpus, gpu);
    }
    return gpus;
}

// Machine code before PTX, and then the latest.
static long rank_of(const RecipeImage *image) {
    enum { ABOVE_ANY_PTX = 100000 };
    return number_of_target(image->target) + (image->ptxas.count ? ABOVE_ANY_PTX : 0);
}

static bool is_best_for(const StageRecipe *recipe, const RecipeImage *image, const char *gpu) {
    EACH(other, recipe->images) {
        if (runs_on(other->target, gpu) && rank_of(other) > rank_of(image)) return false;
    }
    return runs_on(image->target, gpu);
}

bool place_order(Task *task, const StageRecipe *recipe, Strings gpus, LazyOrder *out) {
    Arena *arena = task->arena;
    *out = (LazyOrder){.recipe = recipe, .gpus = gpus};
    Strings targets = {0};
    EACH(image, recipe->images) {
        bool is_needed = false;
        EACH(gpu, gpus) is_needed |= is_best_for(recipe, image, *gpu);
        if (is_needed) PUSH(arena, &out->images, image);
        ADD(arena, &targets, image->target);
    }
    return out->images.count ||
           task_fail(task, KJIT_ERROR_REQUEST, "%s was built for %s, which can't run on %s: build it for that GPU",
                     recipe->name, strings_join(arena, targets, ", "), strings_join(arena, gpus, " or "));
}

typedef struct {
    const LazyOrder *order;
    Tools tools;
    const char *folder;
} Workshop;

static bool open_workshop(Task *task, const LazyOrder *order, Workshop *out) {
    *out = (Workshop){.order = order, .folder = scratch_folder(task)};
    return out->folder && find_tools_again(task, &order->recipe->tools, &out->tools);
}

static Command command_for(Arena *arena, const Workshop *shop, Tool tool, Strings arguments, int megabytes) {
    Command command = {.megabytes = megabytes};
    ADD(arena, &command.arguments, shop->tools.paths[tool]);
    EACH(word, arguments) ADD(arena, &command.arguments, replace_all(arena, *word, STAGE_FOLDER, shop->folder));
    ADD(arena, &command.variables,
        arena_format(arena, "NVVMIR_LIBRARY_DIR=%s", folder_of(arena, shop->tools.paths[TOOL_LIBDEVICE])));
    return command;
}

static bool check_outcome(Task *task, const Workshop *shop, Tool tool, const Outcome *outcome) {
    static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER; // passes end side by side
    if (shop->order->log) {
        pthread_mutex_lock(&log_lock);
        text_format(shop->order->log, "%s%s", outcome->errors.data, outcome->out.data);
        pthread_mutex_unlock(&log_lock);
    }
    if (!outcome->status) return true;
    return task_fail(task, KJIT_ERROR_COMPILE, "%s fails on %s:\n%s%s", base_name(shop->tools.paths[tool]),
                     shop->order->recipe->name, outcome->errors.data, outcome->out.data);
}

static bool run_in_workshop(Task *task, const Workshop *shop, Tool tool, Strings arguments, int megabytes) {
    Outcome outcome;
    return run_tool(task, command_for(task->arena, shop, tool, arguments, megabytes), &outcome) &&
           check_outcome(task, shop, tool, &outcome);
}

static bool read_from_workshop(Task *task, const Workshop *shop, const char *name, Bytes *out) {
    return arena_read_file(task->arena, absolute_path(task->arena, shop->folder, name), MAX_PAYLOAD_BYTES, out) ||
           task_fail(task, KJIT_ERROR_SYSTEM, "the compiler has not written %s", name);
}

typedef struct {
    const Workshop *shop;
    const RecipePass *pass;
    Bytes text, *ptx;
} PassToCompile;

static bool compile_pass(Task *task, void *item) {
    const PassToCompile *job = item;
    const Workshop *shop = job->shop;
    FrontEnd cicc = {.command = command_for(task->arena, shop, TOOL_CICC, job->pass->cicc,
                                            megabytes_of_stage(STAGE_CICC, (long long)job->text.size)),
                     .identity = shop->tools.identity.hex,
                     .folder = shop->folder,
                     .is_lazy = true};
    ADD(task->arena, &cicc.reads, shop->order->recipe->module_id_file, job->pass->input);
    Outcome outcome;
    return scratch_file(task, shop->folder, job->pass->input, job->text) && run_front_end(task, &cicc, &outcome) &&
           check_outcome(task, shop, TOOL_CICC, &outcome) &&
           read_from_workshop(task, shop, job->pass->output, job->ptx);
}

static bool needs_pass(const LazyOrder *order, size_t pass) {
    EACH(image, order->images) {
        if ((*image)->pass == pass) return true;
    }
    return false;
}

bool compile_to_ptx(Task *task, const LazyOrder *order, KernelInstances wanted, Bytes *out) {
    const StageRecipe *recipe = order->recipe;
    Workshop shop;
    Bytes texts;
    if (!open_workshop(task, order, &shop) || !unpack_texts(task, recipe->envelope.packed_texts, &texts) ||
        !scratch_file(task, shop.folder, recipe->module_id_file, string_bytes(recipe->module_id)))
        return false;
    LIST(PassToCompile) jobs = {0};
    for (size_t i = 0; i < recipe->passes.count; i++) {
        const RecipePass *pass = &recipe->passes.items[i];
        if (!needs_pass(order, i)) continue;
        if (pass->offset > texts.size || pass->size > texts.size - pass->offset)
            return task_fail(task, KJIT_ERROR_REQUEST, "this lazy build is damaged: build it again");
        Bytes text = {texts.data + pass->offset, pass->size};
        if (wanted.count) text = guard_text(task->arena, text, pass->kernels, wanted);
        PUSH(task->arena, &jobs, (PassToCompile){.shop = &shop, .pass = pass, .text = text, .ptx = &out[i]});
    }
    task->request->compiles++;
    bool is_compiled = in_parallel_until_failure(task, compile_pass, jobs.items, jobs.count, sizeof(PassToCompile));
    remove_tree(shop.folder); // a request may go through a whole library
    return is_compiled;
}

bool assemble_module(Task *task, const LazyOrder *order, const Bytes *ptx, Bytes *out) {
    static const char PACKED[] = "kjit.fatbin";
    const StageRecipe *recipe = order->recipe;
    Workshop shop;
    if (!open_workshop(task, order, &shop)) return false;
    Strings packing = {0};
    strings_extend(task->arena, &packing, recipe->fatbinary);
    ADD(task->arena, &packing, arena_format(task->arena, "--create=" STAGE_FOLDER "/%s", PACKED));
    EACH(item, order->images) {
        const RecipeImage *image = *item;
        int megabytes = megabytes_of_stage(STAGE_PTXAS, (long long)ptx[image->pass].size);
        if (!scratch_file(task, shop.folder, recipe->passes.items[image->pass].output, ptx[image->pass]) ||
            (image->ptxas.count && !run_in_workshop(task, &shop, TOOL_PTXAS, image->ptxas, megabytes)))
            return false;
        ADD(task->arena, &packing, image->option);
    }
    const RecipeImage *first = order->images.items[0];
    bool is_one_cubin = !order->wants_fatbin && order->images.count == 1 && first->ptxas.count;
    bool is_made = (is_one_cubin || run_in_workshop(task, &shop, TOOL_FATBINARY, packing, 0)) &&
                   read_from_workshop(task, &shop, is_one_cubin ? first->file : PACKED, out);
    remove_tree(shop.folder);
    return is_made;
}
