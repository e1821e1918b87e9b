#include "daemon/compile/stages/host_reuse.h"

#include <stdlib.h>

#include "build_id.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/stages/object_file.h"

static bool is_in_device_pass(const FilePasses *passes, const KernelBody *wanted) {
    EACH(kernel, passes->with_stubs->parts.kernels) {
        if (equal(kernel->digest.hex, wanted->digest.hex)) return true;
    }
    return false;
}

// cicc checks a body in cudafe++'s place, unless the two are given different ones.
static Step step_for(Task *task, const FilePasses *passes, const char *section) {
    const Compilation *compilation = passes->compilation;
    const Stage *host_compile = passes->host_compile->run.stage;
    KeyBuilder key;
    key_start(&key, "host object " KJIT_COMPILE_RECIPE_ID KJIT_EXTENSION_HEADERS_ID);
    key_add(&key, compilation->identity);
    key_add(&key, section);
    key_add_strings(&key, passes->host.job->run.stage->command);
    EACH(word, host_compile->command) key_add(&key, replace_all(task->arena, *word, passes->folder, STAGE_FOLDER));
    key_add_processor(task, &key, host_compile->command);
    key_add_strings(&key, environment_include_dirs(task));
    key_add(&key, client_folder(task));
    key_add(&key, passes->host.parts.host_digest.hex);
    EACH(kernel, passes->host.parts.kernels) {
        if (!is_in_device_pass(passes, kernel)) key_add(&key, kernel->digest.hex);
    }
    return (Step){.key = key_finish(&key), .kind = "object", .name = compilation_name(compilation)};
}

static bool digest_of_stubs(Task *task, const FilePasses *passes, Key *out) {
    Bytes stubs;
    if (!read_stage_file(task, passes, passes->stubs, &stubs)) return false;
    *out = read_kernel_text(task->arena, stubs, false).host_digest;
    return true;
}

const CacheEntry *find_host_object(Task *task, FilePasses *passes, const char *section) {
    Step step = step_for(task, passes, section);
    const CacheEntry *entry = step_find(task, &step);
    const char *module_id = entry ? get_string(entry->meta, "module_id") : NULL;
    if (!module_id) return NULL;
    if (!get_flag(entry->meta, "cudafe_warned")) {
        if (!scratch_file(task, passes->folder, passes->module_id, string_bytes(module_id))) return NULL;
        passes->host.job->state = JOB_DONE;
    }
    passes->host_compile->state = JOB_DONE;
    return entry;
}

static bool fits_device_code(Task *task, const FilePasses *passes, const CacheEntry *entry) {
    Bytes module_id;
    Key stubs;
    return read_stage_file(task, passes, passes->module_id, &module_id) &&
           equal(module_id.data, get_string_or(entry->meta, "module_id", "")) &&
           digest_of_stubs(task, passes, &stubs) && equal(stubs.hex, get_string_or(entry->meta, "stubs", ""));
}

bool take_host_object(Task *task, FilePasses *passes, const CacheEntry *entry, Bytes *out) {
    if (!has_failed(passes->jobs) && fits_device_code(task, passes, entry) && map_entry(task, entry, out)) {
        passes->host_compile->run.depfile = NULL; // the entry has brought its own inputs
        return true;
    }
    reset_job(task->arena, passes->host.job);
    reset_job(task->arena, passes->host_compile);
    return false;
}

typedef struct {
    const FilePasses *passes;
    Bytes object;
} Keeping;

static bool describe_object(Task *task, void *context, Product *product) {
    const Keeping *keeping = context;
    const FilePasses *passes = keeping->passes;
    Bytes module_id;
    Key stubs;
    if (!read_stage_file(task, passes, passes->module_id, &module_id) || !digest_of_stubs(task, passes, &stubs))
        return false;
    json_object_set_new(product->meta, "module_id", json_string(module_id.data));
    json_object_set_new(product->meta, "stubs", json_string(stubs.hex));
    json_object_set_new(product->meta, "cudafe_warned", json_boolean(!is_silent(passes->host.job)));
    CompilerRun run = {.depfile = passes->host_compile->run.depfile,
                       .user_dirs =
                           folders_searched(task, passes->compilation, passes->host_compile->run.stage->options),
                       .installed_dirs = passes->compilation->installed_dirs,
                       .generated_dir = passes->folder,
                       .started = passes->started};
    record_compiler_inputs(task, &run, product);
    product->payload = keeping->object;
    return true;
}

void keep_host_object(Task *task, const FilePasses *passes, const char *section, Bytes object) {
    if (!is_silent(passes->host_compile) || names_assembler_input(passes->host.text)) return;
    Keeping keeping = {.passes = passes, .object = with_section(task->arena, object, section, string_bytes("emptied"))};
    Step step = step_for(task, passes, section);
    step.make = describe_object;
    step.context = &keeping;
    if (keeping.object.size) step_run(task, &step);
}

// ".quad 0x00100001ba55ed50,0x0000000000002fe0\n"
bool read_embedded_fatbin(Task *task, const FilePasses *passes, Bytes *out) {
    Bytes source;
    if (!read_stage_file(task, passes, passes->fatbin, &source)) return false;
    Text bytes = text_new(task->arena);
    for (char *at = source.data; (at = strstr(at, "\n\".quad "));) {
        at += strlen("\n\".quad");
        do {
            uint64_t word = strtoull(at + 1, &at, 16);
            text_add_bytes(&bytes, (const char *)&word, sizeof word);
        } while (*at == ',');
    }
    *out = text_bytes(&bytes);
    return true;
}
