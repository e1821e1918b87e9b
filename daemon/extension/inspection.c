#include "daemon/extension/inspection.h"

#include "cache/upkeep.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/device/disassembly.h"
#include "daemon/device/resources.h"
#include "daemon/extension/operations.h"
#include "daemon/syntax/symbols.h"
#include "daemon/toolchain/demangler.h"
#include "util/ptx.h"

// One entry's code for one architecture.
typedef struct {
    json_t *place; // the entry's "request" and "key", the "part" of it, and "ptxas"
    const char *target, *ptx, *report;
    Strings ptxas; // the command, without its files
    Bytes cubin;
} Code;

static void add_entry(json_t *entries, const CacheEntry *entry) {
    if (json_object_get(entry->meta, "device_code"))
        json_array_append_new(entries, json_pack("{s:s,s:s}", "request", get_string_or(entry->meta, "request", ""),
                                                 "key", entry->key.hex));
}

json_t *locate_device_code(Task *task, const Project *project, Units units) {
    json_t *entries = json_array();
    const char *unseen = NULL;
    EACH(unit, units) {
        if (unit->built.is_nvccs && !json_object_get(unit->built.object->meta, "device_code"))
            unseen = base_name(unit->source->path);
        EACH(module, unit->built.modules) add_entry(entries, *module);
        add_entry(entries, unit->built.object);
    }
    Stage ptxas = {.command = strings_split(task->arena, "ptxas", ' ')};
    const char *program = json_array_size(entries) ? stage_program(task, &project->nvcc_passes.stages, &ptxas) : NULL;
    return json_pack("{s:o,s:s*,s:s*}", "entries", entries, "ptxas", program, "unseen", unseen);
}

static const CacheEntry *read_entry(Task *task, const json_t *name) {
    const CacheEntry *entry = own_entry(task, cache_read(task->request->service->cache, name));
    if (!entry)
        task_fail(task, KJIT_ERROR_NOT_FOUND, "the cache does not have these kernels: build the extension again");
    return entry;
}

bool has_device_code(Task *task, const json_t *located) {
    const json_t *entries = json_object_get(located, "entries");
    const char *ptxas = get_string(located, "ptxas");
    Task quiet = *task;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (!read_entry(&quiet, json_array_get(entries, i))) return false;
    return entries && (!ptxas || is_file(ptxas));
}

static bool run_ptxas(Task *task, void *context, Product *product) {
    const Code *code = context;
    const char *folder = scratch_folder(task), *input = scratch_file(task, folder, "code.ptx", string_bytes(code->ptx));
    if (!input) return false;
    const char *output = arena_format(task->arena, "%s/code.cubin", folder);
    Strings command = {0};
    strings_extend(task->arena, &command, code->ptxas);
    ADD(task->arena, &command, input, "-o", output);
    return make_output(task, &(LoggedSource){.name = "code.ptx"}, command, SMALL_JOB_MEGABYTES, output, product);
}

static bool assemble(Task *task, Code *code) {
    KeyBuilder key;
    key_start(&key, "report of ptxas");
    key_add(&key, get_string(code->place, "key"));
    key_add_number(&key, get_integer(code->place, "part"));
    Step step = {.key = key_finish(&key),
                 .kind = "report",
                 .name = "ptxas -v",
                 .target = code->target,
                 .make = run_ptxas,
                 .context = code};
    const CacheEntry *entry = step_run(task, &step);
    if (entry) code->report = get_string_or(entry->meta, "log", "");
    return entry && map_entry(task, entry, &code->cubin);
}

// Takes a Code that has only its place.
static bool read_code(Task *task, void *item) {
    Code *code = item;
    const CacheEntry *entry = read_entry(task, code->place);
    Bytes payload;
    if (!entry || !map_entry(task, entry, &payload)) return false;
    const json_t *part =
        json_array_get(json_object_get(entry->meta, "device_code"), (size_t)get_integer(code->place, "part"));
    size_t offset = (size_t)get_integer(part, "ptx_offset"), size = (size_t)get_integer(part, "ptx_bytes");
    code->target = get_string(part, "target");
    if (!code->target || offset > payload.size || size > payload.size - offset)
        return task_fail(task, KJIT_ERROR_NOT_FOUND, "entry %s has no such device code", entry->key.hex);
    code->ptx = arena_copy(task->arena, payload.data + offset, size);
    if ((code->report = get_string(entry->meta, "report"))) {
        code->cubin = (Bytes){payload.data, offset};
        return true;
    }
    const char *ptxas = get_string(code->place, "ptxas");
    if (!ptxas)
        return task_fail(task, KJIT_ERROR_NOT_FOUND, "inspecting nvcc's kernels takes its ptxas, which is missing");
    ADD(task->arena, &code->ptxas, ptxas, arena_format(task->arena, "-arch=%s", code->target), "-v");
    strings_extend(task->arena, &code->ptxas, strings_from_json(task->arena, json_object_get(part, "ptxas_options")));
    return assemble(task, code);
}

// Files that launch the same instance each have a copy, and CUB puts an empty kernel in every module.
static void add_kernels(Task *task, const Code *code, Table *seen, json_t *all) {
    Arena *arena = task->arena;
    ElfFile cubin;
    Strings symbols = {0};
    if (!elf_open(&cubin, code->cubin.data, code->cubin.size)) return;
    for (size_t i = 0; i < elf_symbol_count(&cubin); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&cubin, i, &symbol);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || !is_cubin_entry(&symbol))
            continue;
        Bytes ptx = ptx_of_kernel(string_bytes(code->ptx), name);
        const char *identity = arena_format(arena, "%s %s", code->target, key_of(ptx.data, ptx.size).hex);
        if (!table_get(seen, identity)) ADD(arena, &symbols, name);
        table_put(arena, seen, identity, strlen(identity), identity);
    }
    Strings names = demangle_all(task, symbols);
    json_t *kernels = arena_json(arena, json_array());
    for (size_t i = 0; i < symbols.count; i++)
        json_array_append_new(kernels,
                              json_pack("{s:s,s:s,s:s,s:O}", "name", split_function(arena, names.items[i]).name,
                                        "symbol", symbols.items[i], "target", code->target, "place", code->place));
    describe_cuda_resources(arena, code->report, code->ptx, kernels);
    json_array_extend(all, kernels);
}

json_t *list_kernels(Task *task, const json_t *located) {
    const json_t *entries = json_object_get(located, "entries");
    if (get_string(located, "unseen")) {
        task_fail(task, KJIT_ERROR_NOT_FOUND,
                  "nvcc left kjit no PTX of %s, as happens with --keep or -save-temps: read the library with cuobjdump",
                  get_string(located, "unseen"));
        return NULL;
    }
    LIST(Code) codes = {0};
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const CacheEntry *entry = read_entry(task, json_array_get(entries, i));
        if (!entry) return NULL;
        for (size_t part = 0; part < json_array_size(json_object_get(entry->meta, "device_code")); part++) {
            json_t *place = arena_json(task->arena, json_copy(json_array_get(entries, i)));
            json_object_set_new(place, "part", json_integer((json_int_t)part));
            json_object_set_new(place, "ptxas", json_string(get_string(located, "ptxas")));
            PUSH(task->arena, &codes, (Code){.place = place});
        }
    }
    if (!in_parallel_until_failure(task, read_code, codes.items, codes.count, sizeof(Code))) return NULL;
    json_t *kernels = arena_json(task->arena, json_array());
    Table seen = {0};
    EACH(code, codes) add_kernels(task, code, &seen, kernels);
    return kernels;
}

bool show_kernel_code(Task *task, Frame *reply) {
    const json_t *header = task->request->frame.header;
    const char *symbol = get_string_or(header, "symbol", "");
    Code code = {.place = json_object_get(header, "place"), .ptx = ""};
    if (!read_code(task, &code)) return false;
    Bytes text = ptx_of_kernel(string_bytes(code.ptx), symbol);
    if (!text.size) return task_fail(task, KJIT_ERROR_NOT_FOUND, "there is no kernel %.300s", symbol);
    if (get_flag(header, "sass") && !disassemble(task, code.target, symbol, code.cubin, &text)) return false;
    reply->header = json_pack("{s:o}", "text", json_lossy_string(text.data, text.size));
    return true;
}
