#include "daemon/compile/headers/header_index.h"

#include "build_id.h"
#include "daemon/compile/headers/indexer.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"

// Those that kjit/autograd_sample.h uses.
static const char AUTOGRAD_NAMES[] =
    "torch::autograd::Function<>; torch::autograd::AutogradContext; torch::autograd::variable_list;";

typedef struct {
    const Project *project;
    const HostFlags *flags;
    const Core *core;
} Indexing;

// As a seed, the kind would cancel against a short name's last letter: "pow" of one kind would be "pop" of another.
uint64_t index_hash(KeyKind kind, const void *name, size_t length) { return XXH3_64bits(name, length) + kind; }

HeaderIndex index_view(Bytes block) {
    HeaderIndex index = {.header = (IndexHeader *)block.data};
    index.keys = (IndexKey *)(index.header + 1);
    index.declarations = (Declaration *)(index.keys + index.header->key_count);
    index.strings = (const char *)(index.declarations + index.header->declaration_count);
    return index;
}

Matches index_find(const HeaderIndex *index, KeyKind kind, const void *name, size_t length) {
    uint64_t hash = index_hash(kind, name, length);
    size_t low = 0, high = index->header->key_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index->keys[middle].hash < hash)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < index->header->key_count && index->keys[high].hash == hash) high++;
    return (Matches){index->keys + low, high - low};
}

static bool has_cuda_headers(Task *task, const Project *project) {
    size_t found = 0;
    static const char *const needed[] = {"cublas_v2.h", "cusparse.h", "cusolverDn.h", "crt/host_defines.h"};
    for (size_t i = 0; i < COUNT(needed); i++) {
        bool present = false;
        EACH(folder, project->cuda_include_dirs)
            present |= is_file(arena_format(task->arena, "%s/%s", *folder, needed[i]));
        found += present;
    }
    return found == COUNT(needed);
}

static bool check_indexed(Task *task, Reason reason) {
    return !reason.why || task_fail(task, KJIT_ERROR_COMPILE, "can't index PyTorch's headers: %s:%u: %s", reason.file,
                                    reason.line, reason.why);
}

static bool make_index(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Indexing *job = context;
    const char *folder = scratch_folder(task);
    const char *text = arena_format(
        arena,
        "#define TORCH_API_INCLUDE_EXTENSION_H 1\n#define KJIT_HAS_CUDA %d\n%s#include <kjit/lean_core.h>\n%s"
        "#include <kjit/indexed_headers.h>\n",
        has_cuda_headers(task, job->project), job->core->macros, job->core->includes);
    const char *source = scratch_file(task, folder, "headers.cpp", string_bytes(text));
    if (!source) return false;
    const char *output = arena_format(arena, "%s/headers.ii", folder);
    Strings command = header_command(task, job->project, &job->flags->compiler, preprocessing_flags(arena, job->flags));
    ADD(arena, &command, "-E", "-dD", "-w", source, "-o", output);
    if (!job->flags->compiler.is_clang) ADD(arena, &command, "-fno-canonical-system-headers"); // a folder may be a link
    LoggedSource logged = logged_source(task, job->project, NULL);
    if (!make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product)) return false;
    Strings search_dirs = system_include_dirs(task, job->project, false);
    strings_extend(arena, &search_dirs, job->flags->compiler.search_dirs);
    Reason reason = index_headers(arena, product->payload, job->project->torch.include_dir, search_dirs,
                                  job->core->is_thin, &product->payload);
    return check_indexed(task, reason);
}

static bool load_block(Task *task, Indexing job, Bytes *block);

static bool make_layered_index(Task *task, void *context, Product *product) {
    Indexing job = *(const Indexing *)context;
    Core base = *job.core;
    base.has_autograd = false;
    job.core = &base;
    return load_block(task, job, &product->payload) &&
           check_indexed(task, add_layer_to_index(task->arena, AUTOGRAD_NAMES, &product->payload));
}

static bool load_block(Task *task, Indexing job, Bytes *block) {
    const Project *project = job.project;
    KeyBuilder key;
    key_start(&key, "header index " KJIT_HEADERS_RECIPE_ID);
    key_add_headers(&key, project, &job.flags->compiler, preprocessing_flags(task->arena, job.flags));
    key_add(&key, project->torch.is_isolated ? NULL : project->torch.root); // its text has line directives
    key_add(&key, job.core->macros);
    key_add(&key, job.core->includes);
    key_add_number(&key, job.core->is_thin);
    key_add_number(&key, job.core->has_autograd);
    Step step = {.key = key_finish(&key),
                 .kind = "index",
                 .name = "PyTorch's headers",
                 .make = job.core->has_autograd ? make_layered_index : make_index,
                 .context = &job};
    const CacheEntry *entry = run_lasting_step(task, &step);
    return entry && map_entry(task, entry, block);
}

bool load_index(Task *task, const Project *project, const HostFlags *flags, const Core *core, HeaderIndex *out) {
    Bytes block;
    if (!load_block(task, (Indexing){project, flags, core}, &block)) return false;
    *out = index_view(block);
    return true;
}
