// Each source is built as `load` would build it, and as PyTorch would. NVRTC may schedule a kernel otherwise than nvcc
// and mean the same, so such a file is built once more with nvcc on its device half, whose machine code must be
// PyTorch's to the byte. NVRTC's must then have the same floating-point operations.
#include "daemon/extension/check/contents.h"
#include "daemon/extension/operations.h"
#include "daemon/extension/spec/cuda_flags.h"
#include "daemon/extension/spec/device_passes.h"

enum { FAST, WITH_NVCC, EXACT, WAY_COUNT, INSTRUCTION_BYTES = 16, OPCODE_MASK = 0x1FF };

// From sm_70 on: the multiplies, adds and fused ones of each width, tensor cores, conversions and special functions.
static const unsigned ARITHMETIC[] = {0x20, 0x21, 0x23, 0x28, 0x29, 0x2B, 0x30, 0x32, 0x3C, 0x3E, 0x104, 0x108, 0x110};

// Calls of these differ with the binding layer, the launch stubs and inlining, and say nothing of the user's code.
static const char PLUMBING[] = "_ cuda std:: operator mem str vtable typeinfo VTT c10::detail:: c10::impl::";

typedef struct {
    const Extension *ways;
    const Source *source;
    Unit units[WAY_COUNT];
    Contents contents[WAY_COUNT];
    Strings differences;
    size_t identical_kernels;
} FileCheck;

static bool same_bytes(const Symbol *a, const Symbol *b) {
    return a->size == b->size && a->bytes.size == b->bytes.size &&
           (!a->bytes.size || !memcmp(a->bytes.data, b->bytes.data, a->bytes.size));
}

static size_t count_opcode(Bytes code, unsigned opcode) {
    size_t count = 0;
    for (size_t at = 0; at + INSTRUCTION_BYTES <= code.size; at += INSTRUCTION_BYTES)
        count += (((unsigned char)code.data[at] | (unsigned char)code.data[at + 1] << 8) & OPCODE_MASK) == opcode;
    return count;
}

static bool same_arithmetic(const Symbol *a, const Symbol *b) {
    for (size_t i = 0; i < COUNT(ARITHMETIC); i++)
        if (count_opcode(a->bytes, ARITHMETIC[i]) != count_opcode(b->bytes, ARITHMETIC[i])) return false;
    return true;
}

static void compare(Arena *arena, FileCheck *check, const Symbols *ours, const Symbols *theirs, const char *kind,
                    bool (*agree)(const Symbol *, const Symbol *), const char *difference) {
    EACH(symbol, theirs->list) {
        const Symbol *own = find_symbol(ours, symbol->name);
        if (!own || !agree(own, symbol))
            ADD(arena, &check->differences,
                arena_format(arena, "the %s %.300s %s", kind, symbol->name, own ? difference : "is missing"));
    }
}

static void compare_first_values(Arena *arena, FileCheck *check, const Symbols *ours, const Symbols *theirs,
                                 const char *side) {
    EACH(variable, ours->list) {
        const Symbol *other = find_symbol(theirs, variable->name);
        if (other && !same_bytes(variable, other))
            ADD(arena, &check->differences,
                arena_format(arena, "the %s variable %.300s starts with another value", side, variable->name));
    }
}

static void compare_host_code(Arena *arena, FileCheck *check) {
    const Contents *ours = &check->contents[FAST], *theirs = &check->contents[EXACT];
    compare_first_values(arena, check, &ours->host_definitions, &theirs->host_definitions, "host");
    EACH(call, ours->host_calls.list) {
        if (!starts_with_any(call->name, PLUMBING) && !find_symbol(&theirs->host_calls, call->name) &&
            !find_symbol(&theirs->host_others, call->name))
            ADD(arena, &check->differences,
                arena_format(arena, "host code calls %.300s, which PyTorch's build does not", call->name));
    }
}

static bool build_way(Task *task, FileCheck *check, int way) {
    const Extension *extension = &check->ways[way];
    Unit *unit = &check->units[way];
    *unit = (Unit){extension, check->source, source_roots(task->arena, extension, check->source)};
    const Architecture *first = extension->architectures.list.items;
    return build_unit(task, unit) &&
           read_contents(task, unit, first && check->source->is_cuda ? first->target : NULL, &check->contents[way]);
}

static bool check_file(Task *task, void *item) {
    Arena *arena = task->arena;
    FileCheck *check = item;
    if (!build_way(task, check, FAST)) return false;
    if (check->units[FAST].route == ROUTE_EXACT) return true;
    if (!build_way(task, check, EXACT)) {
        if (task->failure.status != KJIT_ERROR_COMPILE) return false;
        ADD(arena, &check->differences, arena_format(arena, "PyTorch's build fails: %s", task->failure.message));
        return true;
    }
    const char *compiler = check->units[FAST].built.device_compiler;
    bool is_nvrtcs = compiler && equal(compiler, "nvrtc");
    if (is_nvrtcs && !build_way(task, check, WITH_NVCC)) return false;
    const Contents *ours = &check->contents[FAST], *theirs = &check->contents[EXACT];
    compare_host_code(arena, check);
    compare(arena, check, &check->contents[is_nvrtcs ? WITH_NVCC : FAST].kernels, &theirs->kernels, "kernel",
            same_bytes, "has other machine code");
    if (is_nvrtcs)
        compare(arena, check, &ours->kernels, &theirs->kernels, "kernel", same_arithmetic,
                "has other floating-point operations under NVRTC");
    compare_first_values(arena, check, &ours->device_variables, &theirs->device_variables, "device");
    EACH(kernel, theirs->kernels.list) {
        const Symbol *own = find_symbol(&ours->kernels, kernel->name);
        check->identical_kernels += own && same_bytes(own, kernel);
    }
    return true;
}

// Cubins are compared as they lie in the fatbins.
static bool forbid_compression(Task *task, Extension *extension) {
    if (extension->torch.rocm_home) return true;
    ADD(task->arena, &extension->cuda_cflags, "-Xfatbin", "-compress=false");
    return sort_cuda_flags(task, extension, has_cuda_sources(extension));
}

static void prepare_ways(Extension *ways) {
    Extension *fast = &ways[FAST];
    ways[WITH_NVCC] = ways[EXACT] = *fast;
    ways[WITH_NVCC].device_compiler = DEVICE_NVCC;
    for (int route = 0; route < ROUTE_COUNT; route++) ways[EXACT].allows[route] = route == ROUTE_EXACT;
}

static json_t *lossy(const char *text) { return json_lossy_string(text, strlen(text)); }

bool check_extension(Task *task, Frame *reply) {
    Arena *arena = task->arena;
    Extension ways[WAY_COUNT];
    if (!may_wait(task) || !read_extension(task, &ways[FAST]) || !forbid_compression(task, &ways[FAST]) ||
        !study_nvcc(task, &ways[FAST]))
        return false;
    prepare_ways(ways);
    LIST(FileCheck) checks = {0};
    EACH(source, ways[FAST].sources) PUSH(arena, &checks, (FileCheck){ways, source});
    if (!in_parallel_until_failure(task, check_file, checks.items, checks.count, sizeof(FileCheck))) return false;
    json_t *files = json_array(), *differences = json_array(), *notes = json_array();
    EACH(check, checks) {
        const Unit *unit = &check->units[FAST];
        const char *path = check->source->path, *compiler = unit->built.device_compiler;
        size_t kernels = check->contents[FAST].kernels.list.count,
               identical = unit->route == ROUTE_EXACT ? kernels : check->identical_kernels;
        json_array_append_new(files, json_pack("{s:o,s:s,s:s,s:i,s:i}", "path", lossy(path), "route",
                                               ROUTE_NAMES[unit->route], "device_compiler", compiler ? compiler : "",
                                               "kernels", (int)kernels, "identical_kernels", (int)identical));
        EACH(what, check->differences)
            json_array_append_new(differences, json_pack("{s:o,s:o}", "path", lossy(path), "what", lossy(*what)));
        if (!check->differences.count && identical < kernels)
            json_array_append_new(
                notes,
                lossy(arena_format(
                    arena,
                    "%s: NVRTC chose other instructions for %zu kernels; KJIT_DEVICE_COMPILER=nvcc gives PyTorch's own",
                    base_name(path), kernels - identical)));
    }
    reply->header = json_pack("{s:b,s:o,s:o,s:o}", "same", !json_array_size(differences), "files", files, "differences",
                              differences, "notes", notes);
    return true;
}
