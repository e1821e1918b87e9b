#include "daemon/compile/lazy/sharded_object.h"

#include <unistd.h>

#include "build_id.h"
#include "daemon/build/memo.h"
#include "daemon/compile/lazy/modules.h"
#include "daemon/compile/stages/host_reuse.h"
#include "daemon/compile/stages/object_file.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/device/ptx_slices.h"

#define NAMES_SECTION ".kjit_shards" // see kjit/shards.h

static bool suits_shards(Task *task, const FilePasses *passes, Bytes skeleton) {
    Arena *arena = task->arena;
    KernelInstances instances = instances_in_ptx(arena, skeleton);
    EACH(instance, instances) {
        if (!*instance->id) return false;
    }
    const PtxModule *module = read_ptx_module(arena, skeleton);
    Bytes stubs;
    return instances.count >= 2 * FEWEST_IN_A_SHARD &&
           slice_of(arena, module, variables_of_module(arena, module)).size &&
           read_stage_file(task, passes, passes->stubs, &stubs) && strstr(stubs.data, "__cudaRegisterBinary(") &&
           registers_only_kernels_and_variables(task, passes);
}

// That answer holds through any edit of the kernels, which then runs no cudafe++ to find it again.
static Key name_of_refusal(const FilePasses *passes) {
    KeyBuilder key;
    key_start(&key, "no shards " KJIT_EXTENSION_RECIPE_ID);
    key_add(&key, passes->compilation->identity);
    key_add_strings(&key, passes->with_stubs->job->run.stage->options);
    key_add(&key, passes->with_stubs->parts.host_digest.hex);
    return key_finish(&key);
}

static bool compile_host_code(Task *task, FilePasses *passes, const CacheEntry *earlier, Bytes *out) {
    if (earlier && take_host_object(task, passes, earlier, out)) return true;
    Bytes support;
    if (!map_output(task, own_headers(task, "extension/kjit/shards.h"), &support)) return false;
    const char *text =
        arena_format(task->arena, "#define KJIT_MOST_SHARDS %d\n%.*s", MOST_SHARDS, (int)support.size, support.data);
    if (!scratch_file(task, passes->folder, passes->fatbin, string_bytes(text)) ||
        !run_jobs(task, passes->jobs, ONLY(STAGE_CUDAFE) | ONLY(STAGE_HOST_COMPILE)) || has_failed(passes->jobs) ||
        !read_stage_file(task, passes, base_name(STAGE_OUTPUT), out))
        return false;
    keep_host_object(task, passes, NAMES_SECTION, *out);
    return true;
}

typedef struct {
    FilePasses *passes;
    const CacheEntry *earlier_host_object;
    Bytes host_object;
    StageRecipe recipe;
    LazyOrder order;
    LIST(StageShard) shards;
} Sharding;

typedef struct {
    Sharding *sharding;
    StageShard *shard; // or NULL for the host code
} Part;

static bool make_part(Task *task, void *item) {
    const Part *part = item;
    Sharding *sharding = part->sharding;
    return part->shard
               ? build_shard(task, &sharding->order, part->shard)
               : compile_host_code(task, sharding->passes, sharding->earlier_host_object, &sharding->host_object);
}

static bool make_parts(Task *task, Sharding *sharding) {
    Arena *arena = task->arena;
    const StageRecipe *recipe = &sharding->recipe;
    sharding->order = (LazyOrder){.recipe = recipe, .wants_fatbin = true};
    EACH(image, recipe->images) PUSH(arena, &sharding->order.images, image);
    size_t total = recipe->instances.count, count = total / FEWEST_IN_A_SHARD;
    if (count > sharding->passes->compilation->most_shards) count = sharding->passes->compilation->most_shards;
    for (size_t i = 0; i < count; i++) {
        size_t first = i * total / count, end = (i + 1) * total / count;
        PUSH(arena, &sharding->shards,
             (StageShard){.instances = {.items = recipe->instances.items + first, .count = end - first},
                          .variables = i ? (Strings){0} : recipe->variables});
    }
    LIST(Part) parts = {0};
    PUSH(arena, &parts, (Part){.sharding = sharding});
    EACH(shard, sharding->shards) PUSH(arena, &parts, (Part){.sharding = sharding, .shard = shard});
    return in_parallel_until_failure(task, make_part, parts.items, parts.count, sizeof(Part));
}

static bool leave_ptx_and_messages(Task *task, const Sharding *sharding) {
    Arena *arena = task->arena;
    const FilePasses *passes = sharding->passes;
    Job *cicc = passes->with_stubs->job;
    reset_job(arena, cicc);
    EACH(pass, sharding->recipe.passes) unlink(absolute_path(arena, passes->folder, pass->output));
    EACH(shard, sharding->shards) {
        if (!strstr(cicc->run.outcome.errors.data, shard->log)) text_add(&cicc->run.outcome.errors, shard->log);
        EACH(pass, sharding->recipe.passes) {
            Bytes ptx = shard->ptx[pass - sharding->recipe.passes.items];
            const char *name = arena_format(arena, "shard-%td.%s", shard - sharding->shards.items, pass->output);
            if (ptx.size && !scratch_file(task, passes->folder, name, ptx)) return false;
        }
    }
    return true;
}

// The registration finds each fatbin from the size in the header of the one before.
static bool ends_as_it_says(Bytes fatbin) {
    uint64_t header[2];
    if (fatbin.size < sizeof header) return false;
    memcpy(header, fatbin.data, sizeof header);
    return fatbin.size == sizeof header + header[1];
}

static Bytes joined_object(Arena *arena, const Sharding *sharding) {
    Text code = text_new(arena), names = text_new(arena);
    EACH(shard, sharding->shards) {
        if (!ends_as_it_says(shard->fatbin)) return (Bytes){0};
        text_add_bytes(&code, shard->fatbin.data, shard->fatbin.size);
        EACH(instance, shard->instances) text_add_bytes(&names, instance->symbol, strlen(instance->symbol) + 1);
        text_add_bytes(&names, "", 1);
    }
    text_add_bytes(&names, "", 1);
    Bytes object = with_section(arena, sharding->host_object, FATBIN_SECTION, text_bytes(&code));
    return with_section(arena, object, NAMES_SECTION, text_bytes(&names));
}

static bool try_shards(Task *task, FilePasses *passes, const Key *refusal, Bytes *object) {
    Sharding sharding = {.passes = passes, .earlier_host_object = find_host_object(task, passes, NAMES_SECTION)};
    Bytes skeleton, sealed;
    Envelope envelope;
    if (!run_device_skeleton(task, passes, &skeleton)) return false;
    if (!suits_shards(task, passes, skeleton)) {
        write_note(task, refusal->hex, "");
        return false;
    }
    return (sealed = write_stage_recipe(task, passes, skeleton)).size && open_envelope(task, sealed, &envelope) &&
           read_stage_recipe(task, &envelope, &sharding.recipe) && make_parts(task, &sharding) &&
           (*object = joined_object(task->arena, &sharding)).size && leave_ptx_and_messages(task, &sharding);
}

bool make_sharded_object(Task *task, FilePasses *passes, Bytes *object) {
    if (passes->compilation->most_shards < 2 || has_device_debugging(passes)) return false;
    Key refusal = name_of_refusal(passes);
    if (read_note(task, refusal.hex)) return false;
    const char *depfile = passes->host_compile->run.depfile;
    if (try_shards(task, passes, &refusal, object)) return true;
    log_progress(task, "the kernels of %s are compiled together", compilation_name(passes->compilation));
    start_again(task, passes, depfile);
    return false;
}
