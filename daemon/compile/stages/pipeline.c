#include "daemon/compile/stages/pipeline.h"

#include <sys/stat.h>

#include "cache/inputs.h"
#include "daemon/build/admission/room.h"
#include "daemon/compile/flags.h"
#include "daemon/compile/lazy/lazy_object.h"
#include "daemon/compile/lazy/sharded_object.h"
#include "daemon/compile/stages/depfile.h"
#include "daemon/compile/stages/device_reuse.h"
#include "daemon/compile/stages/host_reuse.h"
#include "daemon/compile/stages/object_file.h"
#include "daemon/compile/stages/plan.h"
#include "daemon/compile/tool.h"
#include "util/elf.h"

static Strings preprocessed_files(Arena *arena, const NvccStages *stages, size_t stage_count, const char *folder) {
    Strings paths = {0};
    for (const Stage *stage = stages->list.items; stage < stages->list.items + stage_count; stage++)
        if (stage->kind == STAGE_PREPROCESS)
            ADD(arena, &paths, replace_all(arena, stage->output, STAGE_FOLDER, folder));
    return paths;
}

static Strings preprocessor_command(Task *task, const Compilation *compilation) {
    const Stage *first = compilation->stages.list.items;
    Strings command = {0};
    ADD(task->arena, &command, stage_program(task, &compilation->stages, first));
    EACH(word, first->options) {
        if (!equal(*word, compilation->source)) ADD(task->arena, &command, *word);
    }
    return command;
}

// nvcc gives an anonymous namespace a name from the source's path, so that two copies of a file stay apart. A copy's
// object will do unless a linker could see such a name twice: it is exported from a library, or the file defines
// nothing that would stop two copies from being linked together. libcu++'s own, such as `ignore`, hold no state.
bool exports_private_names(Bytes output) {
    ElfFile elf;
    if (!elf_open(&elf, output.data, output.size)) return false;
    bool has_private_name = false, has_strong_definition = false;
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&elf, i, &symbol);
        if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || symbol.st_shndx == SHN_UNDEF || starts_with(name, "_ZN4cuda"))
            continue;
        bool is_private = strstr(name, "_GLOBAL__N__") || strstr(name, "_INTERNAL_");
        if (is_private && ELF64_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT) return true;
        has_private_name |= is_private;
        has_strong_definition |= !is_private && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
    }
    return has_private_name && !has_strong_definition;
}

static bool depends_on_place(const Compilation *compilation, Bytes output) {
    EACH(stage, compilation->stages.list) {
        if (hides_paths_in_output(stage->options) || strings_contain(stage->options, "--device-c")) return true;
    }
    return exports_private_names(output);
}

static bool keep_depfile(Task *task, const Compilation *compilation, const char *folder, Product *product) {
    const NvccStages *stages = &compilation->stages;
    const char *rule = depfile_from_markers(task, compilation,
                                            preprocessed_files(task->arena, stages, stages->before_depfile, folder));
    return rule && (json_object_set_new(product->meta, "depfile", json_string(rule)) == 0 ||
                    decline(task, "a header's name is not UTF-8"));
}

static bool read_output(Task *task, const char *folder, Bytes *out) {
    return map_output(task, replace_all(task->arena, STAGE_OUTPUT, STAGE_FOLDER, folder), out);
}

static bool holds_fatbin(Bytes object, Bytes fatbin) {
    ElfFile elf;
    Bytes held = elf_open(&elf, object.data, object.size) ? elf_section_named(&elf, FATBIN_SECTION) : (Bytes){0};
    return fatbin.size && held.size == fatbin.size && !memcmp(held.data, fatbin.data, held.size);
}

// The object is left empty where a stage has failed.
static bool make_eager_object(Task *task, FilePasses *passes, Bytes *object) {
    Bytes fatbin, host;
    const CacheEntry *earlier = find_host_object(task, passes, FATBIN_SECTION);
    if (!earlier) reuse_device_code(task, passes);
    if (earlier && !run_jobs(task, passes->jobs, EVERY_STAGE)) return false;
    if (earlier && take_host_object(task, passes, earlier, &host)) {
        if (!read_embedded_fatbin(task, passes, &fatbin)) return false;
        *object = with_section(task->arena, host, FATBIN_SECTION, fatbin);
    } else {
        if (!run_jobs(task, passes->jobs, EVERY_STAGE)) return false;
        if (has_failed(passes->jobs)) return true;
        if (!read_output(task, passes->folder, object) || !read_embedded_fatbin(task, passes, &fatbin)) return false;
        if (holds_fatbin(*object, fatbin)) keep_host_object(task, passes, FATBIN_SECTION, *object);
    }
    note_device_code(task, passes);
    return object->size || decline(task, "a kept object is damaged");
}

static bool run_rest(Task *task, const Compilation *compilation, Jobs jobs, double started, Product *product) {
    FilePasses passes;
    if (!read_file_passes(task, compilation, jobs, &passes))
        return run_jobs(task, jobs, EVERY_STAGE) &&
               (has_failed(jobs) || read_output(task, jobs.items->run.folder, &product->payload));
    passes.started = started;
    if (compilation->is_lazy && make_lazy_object(task, &passes, product)) return true;
    if (!is_cancelled(task) && make_sharded_object(task, &passes, &product->payload)) return true;
    return !is_cancelled(task) && make_eager_object(task, &passes, &product->payload);
}

// Each text is read, guarded and packed, so the daemon holds several copies of it.
static int megabytes_of_texts(Task *task, const NvccStages *stages, const char *folder) {
    enum { COPIES = 8 };
    Strings paths = preprocessed_files(task->arena, stages, stages->list.count, folder);
    long long bytes = 0;
    struct stat status;
    EACH(path, paths) bytes += stat(*path, &status) == 0 ? status.st_size : 0;
    return (int)(COPIES * bytes >> 20);
}

static bool run_all(Task *task, const Compilation *compilation, Jobs jobs, double started, Product *product) {
    enum { MEGABYTES_WITHOUT_ROOM = 64 };
    if (!run_jobs(task, jobs, ONLY(STAGE_PREPROCESS))) return false;
    int megabytes = megabytes_of_texts(task, &compilation->stages, jobs.items->run.folder);
    Room *room = NULL;
    if (megabytes > MEGABYTES_WITHOUT_ROOM && !(room = take_room(task, ROOM_FOR_STAGES, megabytes))) return false;
    bool has_run = run_rest(task, compilation, jobs, started, product);
    leave_room(room);
    return has_run;
}

// Messages are put in nvcc's order, up to the first failure, which is where nvcc would have stopped.
bool run_pipeline(Task *task, Compilation *compilation, Reading *reading, Product *product) {
    Arena *arena = task->arena;
    const NvccStages *stages = &compilation->stages;
    Jobs jobs = plan_jobs(arena, compilation, reading->folder);
    reading->started = note_compiler_start();
    if (!run_all(task, compilation, jobs, reading->started, product)) return false;
    task->failure = (Failure){0}; // of a short cut
    EACH(warning, stages->warnings) text_format(&compilation->outcome.errors, "%s\n", *warning);
    json_object_set_new(product->meta, "nvcc_log_bytes", json_integer((json_int_t)compilation->outcome.errors.size));
    EACH(job, jobs) {
        if (!add_outcome(task, &compilation->outcome, &job->run.outcome)) return false;
        if (job->run.depfile) ADD(arena, &reading->depfiles, job->run.depfile);
    }
    reading->texts = preprocessed_files(arena, stages, stages->list.count, reading->folder);
    reading->host_command = preprocessor_command(task, compilation);
    reading->variables = stages->variables;
    return true;
}

bool compile_by_stages(Task *task, Compilation *compilation, Product *product) {
    Reading reading = {.folder = scratch_folder(task)};
    if (!reading.folder || !ask_for_stages(task, compilation) || !run_pipeline(task, compilation, &reading, product))
        return false;
    if (depends_on_place(compilation, product->payload)) inputs_pin(product->inputs);
    return (!compilation->depfile.path || keep_depfile(task, compilation, reading.folder, product)) &&
           record_reading(task, compilation, &reading, product);
}
