// The whole extension is one cached step, whose inputs are those of all its files. Its making runs the steps of each
// file.
#include <stdlib.h>

#include "build_id.h"
#include "cache/inputs.h"
#include "cache/upkeep.h"
#include "daemon/build/background.h"
#include "daemon/build/timeline/timeline.h"
#include "daemon/compile/cached.h"
#include "daemon/compile/lazy/envelope.h"
#include "daemon/compile/routes/exact.h"
#include "daemon/compile/routes/report.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/extension/explain.h"
#include "daemon/extension/inspection.h"
#include "daemon/extension/lazy/settings.h"
#include "daemon/extension/link/delivery.h"
#include "daemon/extension/link/link.h"
#include "daemon/extension/loader/device_passes.h"
#include "daemon/extension/operations.h"
#include "daemon/extension/units.h"
#include "daemon/syntax/symbols.h"
#include "util/elf.h"

// The section of kjit/operator_blocks.h.
static const char OPERATOR_HOOKS[] = ".kjit_operators";

// Its address within the library, or 0.
static json_int_t find_operator_hooks(Bytes library) {
    ElfFile elf;
    if (!elf_open(&elf, library.data, library.size)) return 0;
    for (size_t i = 1; i < elf.section_count; i++) {
        Elf64_Shdr header;
        elf_section(&elf, i, &header);
        if (equal(elf_string(&elf, elf.header.e_shstrndx, header.sh_name), OPERATOR_HOOKS))
            return (json_int_t)header.sh_addr;
    }
    return 0;
}

// The operator namespaces that an object defines or adds to, from the names of the macros' objects.
static bool add_namespaces(Task *task, const Unit *unit, json_t *list) {
    static const char *const marks[] = {"TORCH_LIBRARY_static_init_", "TORCH_LIBRARY_FRAGMENT_static_init_"};
    Bytes object;
    ElfFile elf;
    if (!map_entry(task, unit->built.object, &object)) return false;
    if (!elf_open(&elf, object.data, object.size)) return true;
    bool is_replaceable = unit->built.needs_helper[HELPER_OPERATORS] || elf_section_named(&elf, OPERATOR_HOOKS).size;
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&elf, i, &symbol);
        for (size_t kind = 0; kind < COUNT(marks) && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT; kind++) {
            const char *start = strstr(name, marks[kind]) ? strstr(demangle(task->arena, name), marks[kind]) : NULL;
            if (!start) continue;
            start += strlen(marks[kind]);
            size_t length =
                kind && strrchr(start, '_') ? (size_t)(strrchr(start, '_') - start) : strlen(start); // a number follows
            json_array_append_new(list, json_pack("{s:s%,s:b,s:b}", "name", start, length, "is_fragment", kind == 1,
                                                  "is_replaceable", is_replaceable));
        }
    }
    return true;
}

static json_t *describe_unit(Arena *arena, const Unit *unit) {
    const char *reason = reason_of(arena, unit);
    const Built *built = &unit->built;
    const char *log = warnings_of(arena, unit);
    const Reason *missing = &built->missing_include;
    bool is_lazy_object = get_flag(built->object->meta, "lazy");
    json_t *warnings = json_array();
    if (missing->why)
        json_array_append_new(warnings,
                              diagnostic_to_json(&(Diagnostic){missing->file, missing->why, missing->line}, "warning"));
    return json_pack("{s:s,s:o,s:s,s:o,s:o,s:b,s:b,s:s,s:b,s:b}", "route", ROUTE_NAMES[unit->route], "reason",
                     json_lossy_string(reason, strlen(reason)), "device_compiler",
                     built->device_compiler ? built->device_compiler : "", "log", json_lossy_string(log, strlen(log)),
                     "warnings", warnings, "lazy", built->needs_helper[HELPER_LAZY] || is_lazy_object, "lazy_object",
                     is_lazy_object, "compilers", compilers_of(arena, unit), "missed_plan", has_missed_plan(unit),
                     "could_be_lazy", built->could_be_lazy);
}

// For `kjit cache why`. The first source is kept whole, so it needs none.
static json_t *digests_of_sources(const Extension *extension) {
    json_t *digests = json_object();
    for (size_t i = 1; i < extension->project.sources.count; i++) {
        const Source *source = &extension->project.sources.items[i];
        Key digest = key_of(source->text.data, source->text.size);
        json_object_set_new(digests, base_name(source->path), json_string(digest.hex));
    }
    return digests;
}

static bool make_extension(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    Extension *extension = context;
    Units units = {0};
    if (!study_nvcc(task, extension) || !build_units(task, extension, &units) ||
        !link_library(task, extension, units, product))
        return false;
    json_t *files = json_array(), *namespaces = json_array();
    json_object_set_new(product->meta, "files", files);
    json_object_set_new(product->meta, "namespaces", namespaces);
    json_object_set_new(product->meta, "modules", locate_device_code(task, &extension->project, units));
    EACH(unit, units) {
        json_array_append_new(files, describe_unit(arena, unit));
        if (!add_namespaces(task, unit, namespaces)) return false;
        product->is_transient |= !inputs_pin_if_named(product->inputs, unit->source->text);
    }
    Strings flags = {0};
    strings_extend(arena, &flags, extension->cflags);
    strings_extend(arena, &flags, extension->cuda_cflags);
    json_object_set_new(product->meta, "flags", strings_to_json(flags));
    json_object_set_new(product->meta, "sources", digests_of_sources(extension));
    product->source = extension->project.sources.items->text;
    if (extension->project.nvcc_flags.debug || extension->project.nvcc_flags.line_info)
        product->is_transient |= !inputs_pin(product->inputs);
    return true;
}

static Step plan(Task *task, const Extension *extension) {
    Arena *arena = task->arena;
    Strings roots = {0};
    EACH(source, extension->project.sources) ADD(arena, &roots, folder_of(arena, source->path));
    strings_extend(arena, &roots, extension->project.cpp_flags.include_dirs);
    strings_extend(arena, &roots, extension->project.cu_flags.include_dirs);
    strings_extend(arena, &roots, extension->project.cpp_flags.late_dirs);
    strings_extend(arena, &roots, extension->project.cu_flags.late_dirs);
    KeyBuilder key;
    key_start(&key, "extension " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, &extension->project, &extension->project.cpp_flags.compiler, extension->ldflags);
    key_add(&key, extension->project.name);
    bool options[] = {extension->project.with_cuda,   extension->project.is_standalone,
                      extension->project.is_portable, extension->limits_python_api,
                      extension->project.is_strict,   extension->project.has_unasked_debugging};
    key_add_bytes(&key, options, sizeof options);
    key_add_laziness(task, &key, extension->project.has_lazy_stages);
    if (extension->project.lazy_settings)
        key_add(&key, arena_own(arena, free, allocated(json_dumps(extension->project.lazy_settings, JSON_SORT_KEYS))));
    key_add_bytes(&key, extension->project.allows, sizeof extension->project.allows);
    key_add(&key, extension->project.is_standalone ? extension->project.torch.root : NULL);
    key_add_number(&key, (long long)extension->project.include_dirs.count);
    key_add_sorted_flags(&key, &extension->project.cpp_flags);
    key_add_linker_variables(task, &key, extension);
    EACH(source, extension->project.sources) {
        key_add(&key, base_name(source->path));
        key_add(&key, source->preamble);
        key_add(&key, source->text.data);
    }
    const Strings *lists[] = {&extension->cflags, &extension->cuda_cflags, &extension->ldflags,
                              &extension->dlink_flags};
    for (size_t i = 0; i < COUNT(lists); i++) {
        key_add_relocated(arena, &key, *lists[i], roots);
        key_add_flag_files(task, &key, *lists[i]);
    }
    const char *target = NULL;
    if (extension->project.with_cuda) {
        key_add(&key, KJIT_NVRTC_HEADERS_ID);
        key_add_number(&key, extension->project.device_compiler);
        key_add_sorted_flags(&key, &extension->project.cu_flags);
        key_add(&key, extension->project.device_identity.hex);
        key_add_strings(&key, extension->project.torch.device_flags);
        key_add_strings(&key, extension->project.architectures.flags);
        key_add_number(&key, extension->project.fatbinary != NULL);
        EACH(architecture, extension->project.architectures.list) {
            key_add(&key, target = architecture->target);
            key_add_number(&key, 2 * architecture->wants_cubin + architecture->wants_ptx);
        }
    }
    return (Step){.key = key_finish(&key),
                  .roots = arena_json(arena, strings_to_json(roots)),
                  .kind = "extension",
                  .name = extension->project.name,
                  .target = target,
                  .make = make_extension,
                  .context = (void *)extension};
}

// The user's files that the library was made from, for a depfile.
static json_t *files_read(Task *task, const Extension *extension, const Step *step, const CacheEntry *entry) {
    Product moved = {.inputs = arena_json(task->arena, inputs_create(NULL))};
    inherit_inputs(task->arena, &moved, json_object_get(entry->meta, "inputs"),
                   strings_from_json(task->arena, step->roots));
    Strings paths = {0};
    EACH(source, extension->project.sources) ADD(task->arena, &paths, source->path);
    const char *path;
    json_t *state;
    json_object_foreach(json_object_get(moved.inputs, "files"), path, state) {
        if (json_is_string(state) && !strings_contain(paths, path)) ADD(task->arena, &paths, path);
    }
    return strings_to_json(paths);
}

// Leaves every shard in the cache, where first uses look.
static void build_eagerly(Task *task) {
    Extension extension;
    if (!read_extension(task, &extension)) return;
    Step step = plan(task, &extension);
    step_run(task, &step);
    cache_count(task->request->service->cache, COUNTER_COMPILES, task->request->compiles);
}

static bool has_file_with(const CacheEntry *entry, const char *flag) {
    const json_t *files = json_object_get(entry->meta, "files");
    for (size_t i = 0; i < json_array_size(files); i++)
        if (get_flag(json_array_get(files, i), flag)) return true;
    return false;
}

// A library that is kept must outlast this kjit, which a split file's recipe would not.
static void make_lazy(Task *task, Extension *extension) {
    Project *project = &extension->project;
    project->has_lazy_stages = project->with_cuda;
    if (project->with_cuda && !project->is_portable && !project->is_standalone && !extension->output)
        project->lazy_settings = lazy_settings(task);
}

// The finished library is better than a lazy one, unless its first uses are to be recorded.
static const CacheEntry *find_or_build(Task *task, Extension *extension, Step *step) {
    *step = plan(task, extension);
    if (!extension->project.with_cuda || !wishes_for_lazy(task)) return step_run(task, step);
    const CacheEntry *finished = client_variable(task, "KJIT_RECORD") ? NULL : find_here_or_in_store(task, step);
    if (finished) return finished;
    make_lazy(task, extension);
    *step = plan(task, extension);
    return step_run(task, step);
}

bool load_extension(Task *task, Frame *reply) {
    Extension extension;
    if (!may_wait(task)) return false;
    json_t *as_sent = arena_json(task->arena, json_copy(task->request->frame.header));
    start_timeline(task, BUILD_EXTENSION, get_string_or(as_sent, "name", ""),
                   json_array_size(json_object_get(as_sent, "sources")));
    if (!read_extension(task, &extension)) return false;
    Strings paths = {0};
    EACH(source, extension.project.sources) ADD(task->arena, &paths, source->path);
    set_timed_files(task, paths);
    Step step;
    const CacheEntry *entry = find_or_build(task, &extension, &step);
    count_outcome(task, &step, entry);
    json_t *explanation =
        task->request->compiles || step.made
            ? explain_extension(task, &extension, entry ? json_object_get(entry->meta, "files") : NULL)
            : NULL;
    Bytes library;
    if (!entry || !map_entry(task, entry, &library)) return false;
    Key digest = key_of(library.data, library.size);
    const char *path = deliver(task, &extension, library, &digest);
    if (!path) return false;
    if (has_file_with(entry, "lazy") && !has_file_with(entry, "lazy_object")) // whose rest might take hours
        work_in_background(task->request, as_sent, extension.project.name, &digest, build_eagerly);
    json_t *files = json_deep_copy(json_object_get(entry->meta, "files"));
    EACH(source, extension.project.sources)
        json_object_set_new(json_array_get(files, (size_t)(source - extension.project.sources.items)), "path",
                            json_string(source->path));
    reply->header =
        json_pack("{s:s,s:s,s:s,s:b,s:o,s:O,s:o}", "path", path, "key", entry->key.hex, "digest", digest.hex,
                  "cache_hit", !task->request->compiles, "files", files, "namespaces",
                  json_object_get(entry->meta, "namespaces"), "inputs", files_read(task, &extension, &step, entry));
    if (explanation) json_object_set(reply->header, "explanation", explanation);
    json_object_set_new(reply->header, "operator_hooks", json_integer(find_operator_hooks(library)));
    json_object_set_new(reply->header, "entry", json_pack("{s:s,s:s}", "request", step.key.hex, "key", entry->key.hex));
    return true;
}

// The request is the "entry" of a load's reply, and a "path". The sources may have changed since, or be gone.
bool restore_extension(Task *task, Frame *reply) {
    const json_t *header = task->request->frame.header;
    const char *path = get_string(header, "path");
    if (!path) return task_fail(task, KJIT_ERROR_REQUEST, "the library needs a \"path\"");
    const CacheEntry *entry = own_entry(task, cache_read(task->request->service->cache, header));
    if (!entry) return task_fail(task, KJIT_ERROR_NOT_FOUND, "the cache no longer has the library of %s", path);
    Bytes library;
    if (!map_entry(task, entry, &library)) return false;
    if (!deliver_again(task, client_path(task, path), library)) return false;
    reply->header = json_object();
    return true;
}

// For a lazy build, or where the cache has lost a module or never had it. The request must still give that very entry.
static const json_t *compile_device_code(Task *task, const json_t *wanted) {
    Extension extension;
    if (!read_extension(task, &extension)) return NULL;
    bool is_same = false;
    Extension lazy = extension;
    make_lazy(task, &lazy);
    Step steps[] = {plan(task, &extension), plan(task, &lazy)};
    for (size_t i = 0; i < COUNT(steps); i++) {
        const CacheEntry *entry = step_find(task, &steps[i]);
        is_same |= entry && equal(entry->key.hex, get_string_or(wanted, "key", ""));
    }
    if (!is_same) {
        task_fail(
            task, KJIT_ERROR_NOT_FOUND,
            "the kernels of %s are not in the cache, and its sources or settings may have changed: build it again",
            extension.project.name);
        return NULL;
    }
    Units units = {0};
    if (!study_nvcc(task, &extension) || !build_units(task, &extension, &units)) return NULL;
    return arena_json(task->arena, locate_device_code(task, &extension.project, units));
}

// The request is that of a load, with the "entry" of its reply.
bool list_extension_kernels(Task *task, Frame *reply) {
    const json_t *wanted = json_object_get(task->request->frame.header, "entry");
    const CacheEntry *entry = own_entry(task, cache_read(task->request->service->cache, wanted));
    const json_t *located = entry && !has_file_with(entry, "lazy") ? json_object_get(entry->meta, "modules") : NULL;
    if (!has_device_code(task, located)) located = compile_device_code(task, wanted);
    json_t *kernels = located ? list_kernels(task, located) : NULL;
    if (kernels) reply->header = json_pack("{s:O}", "kernels", kernels);
    return kernels;
}

bool list_extension_commands(Task *task, Frame *reply) {
    Extension extension;
    if (!may_wait(task) || !read_extension(task, &extension)) return false;
    json_t *commands = arena_json(task->arena, json_array());
    EACH(source, extension.project.sources) {
        Strings command;
        if (!exact_command(task, &extension.project, source, &command)) return false;
        ADD(task->arena, &command, "-c", source->path);
        json_array_append_new(commands, json_pack("{s:s,s:s,s:o}", "directory", client_folder(task), "file",
                                                  source->path, "arguments", strings_to_json(command)));
    }
    reply->header = json_pack("{s:O}", "commands", commands);
    return true;
}
