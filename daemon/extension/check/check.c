// Builds an extension as `load` would and as PyTorch would, and compares the host code and the device code of each
// file, and then the two libraries. A one-line source shows how the flags have the images packed for shipping.
#include "cache/inputs.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/extension/check/device_code.h"
#include "daemon/extension/check/host_code.h"
#include "daemon/extension/check/libraries.h"
#include "daemon/extension/link/link.h"
#include "daemon/extension/loader/device_passes.h"
#include "daemon/extension/operations.h"
#include "daemon/extension/units.h"

typedef struct {
    const Unit *ours, *theirs;
    Findings findings;
    DeviceCode their_code;
    size_t functions, kernels, identical_kernels;
} FileCheck;

// Extensions that were read earlier still point into the old value.
static void change_request(Task *task, const char *name, json_t *value) {
    json_t *header = task->request->frame.header;
    arena_json(task->arena, json_incref(json_object_get(header, name)));
    json_object_set_new(header, name, value);
}

static bool read_changed(Task *task, Extension *out) { return read_extension(task, out) && study_nvcc(task, out); }

static Extension only_exact(Extension extension) {
    extension.project.is_reference = true;
    for (int route = 0; route < ROUTE_COUNT; route++) extension.project.allows[route] = route == ROUTE_EXACT;
    return extension;
}

// Both builds get the flags that host_code.h and device_code.h ask for.
static void ask_for_comparable_code(Task *task, const Extension *given) {
    Arena *arena = task->arena;
    Strings cflags = {0}, cuda_cflags = {0};
    strings_extend(arena, &cflags, given->cflags);
    ADD(arena, &cflags, "-ffunction-sections", "-fdata-sections", given->project.cpp_flags.optimised ? "-O0" : NULL);
    change_request(task, "cflags", strings_to_json(cflags));
    change_request(task, "portable", json_false());
    if (!given->project.architectures.list.count) return;
    const char *number = given->project.architectures.list.items->target + strlen("sm_");
    strings_extend(arena, &cuda_cflags, given->cuda_cflags);
    ADD(arena, &cuda_cflags, "-Xcompiler", "-ffunction-sections,-fdata-sections", "-Xfatbin", "-compress=false",
        arena_format(arena, "-gencode=arch=compute_%s,code=sm_%s", number, number),
        arena_format(arena, "-gencode=arch=compute_%s,code=compute_%s", number, number));
    if (given->project.cu_flags.optimised) ADD(arena, &cuda_cflags, "-O0", "-Xcompiler", "-O0");
    change_request(task, "cuda_cflags", strings_to_json(cuda_cflags));
}

// One of the two builds.
typedef struct {
    Extension extension;
    Units units;
    Product library;
} Build;

static bool link_build(Task *task, Build *build) {
    build->library.inputs = arena_json(task->arena, inputs_create(NULL));
    return link_library(task, &build->extension, build->units, &build->library);
}

static bool build_ours(Task *task, Build *ours) {
    if (!read_changed(task, &ours->extension)) return false;
    ours->extension.project.is_compared = true;
    return build_units(task, &ours->extension, &ours->units) && link_build(task, ours);
}

// For the .cu files whose host code kjit gives to g++: see kernels/include/check/expecting.
static bool read_with_branch_hints(Task *task, const Extension *ours, Extension *out) {
    Strings flags = {0};
    strings_extend(task->arena, &flags, ours->cuda_cflags);
    ADD(task->arena, &flags, "-I", own_headers(task, "check/expecting"));
    change_request(task, "cuda_cflags", strings_to_json(flags));
    if (!read_changed(task, out)) return false;
    *out = only_exact(*out);
    return true;
}

static bool build_theirs(Task *task, const Build *ours, Build *theirs) {
    Arena *arena = task->arena;
    Extension *hinted = NULL;
    theirs->extension = only_exact(ours->extension);
    EACH(own, ours->units) {
        bool needs_hints = own->source->is_cuda && own->has_torch && !own->built.is_nvccs;
        if (needs_hints && !hinted && !read_with_branch_hints(task, &ours->extension, hinted = NEW(arena, Extension)))
            return false;
        const Extension *extension = needs_hints ? hinted : &theirs->extension;
        PUSH(arena, &theirs->units,
             (Unit){.project = &extension->project,
                    .source = own->source,
                    .roots = source_roots(arena, &extension->project, own->source)});
    }
    return in_parallel_until_failure(task, build_unit, theirs->units.items, theirs->units.count, sizeof(Unit)) &&
           link_build(task, theirs);
}

static bool open_object(Task *task, const Unit *unit, ElfFile *elf) {
    Bytes object;
    return map_entry(task, unit->built.object, &object) &&
           (elf_open(elf, object.data, object.size) ||
            task_fail(task, KJIT_ERROR_REQUEST, "%s was not compiled to machine code, so it can't be checked",
                      unit->source->path));
}

// Where NVRTC's kernels could be compared only roughly, nvcc's from the same half still show that the split is right.
static bool compare_with_nvcc_on_half(Task *task, FileCheck *check) {
    Project project = *check->ours->project;
    project.device_compiler = DEVICE_NVCC;
    Unit unit = {.project = &project,
                 .source = check->ours->source,
                 .roots = check->ours->roots,
                 .namesakes = check->ours->namesakes,
                 .shared_templates = check->ours->shared_templates};
    DeviceCode code;
    if (!build_unit_alone(task, &unit) || !read_device_code(task, &unit, &code)) return false;
    compare_device_code(&check->findings, &code, &check->their_code, false, false);
    return true;
}

static bool check_file(Task *task, void *item) {
    FileCheck *check = item;
    check->findings = (Findings){.arena = task->arena, .roots = check->ours->roots};
    ElfFile ours, theirs;
    DeviceCode code;
    if (!read_device_code(task, check->ours, &code) || !read_device_code(task, check->theirs, &check->their_code))
        return false;
    check->identical_kernels = check->kernels = code.kernel_count;
    if (check->ours->route == ROUTE_EXACT) return true;
    if (!open_object(task, check->ours, &ours) || !open_object(task, check->theirs, &theirs)) return false;
    HostObjects objects = {.ours = &ours,
                           .theirs = &theirs,
                           .device_symbols = &check->their_code.by_name,
                           .mixes_branch_hints = check->ours->built.is_nvccs};
    if (!compare_host_code(task, &objects, &check->findings, &check->functions)) return false;

    const Project *project = check->ours->project;
    const char *compiler = check->ours->built.device_compiler;
    // Unoptimised code shows NVRTC's stand-ins for the standard headers, and another release optimises otherwise.
    bool is_rough = project->nvcc_flags.debug || project->nvcc_passes.minor != project->toolkit.minor;
    KernelCounts counts = compare_device_code(&check->findings, &code, &check->their_code,
                                              compiler && equal(compiler, "nvrtc"), is_rough);
    check->identical_kernels = counts.identical;
    if (!counts.roughly_compared) return true;
    add_note(&check->findings,
             "%s: NVRTC chose other instructions for %zu kernels, so their integer arithmetic was not compared; "
             "KJIT_DEVICE_COMPILER=nvcc gives PyTorch's own",
             base_name(check->ours->source->path), counts.roughly_compared);
    return compare_with_nvcc_on_half(task, check);
}

typedef LIST(FileCheck) FileChecks;

static bool check_libraries(Task *task, const Build *our_build, const Build *their_build, FileChecks checks,
                            Findings *findings, size_t *launches) {
    Bytes library = our_build->library.payload;
    ElfFile ours, theirs;
    Table sizes = {0};
    EACH(check, checks) {
        Bytes object;
        if (!map_entry(task, check->theirs->built.object, &object)) return false;
        if (elf_open(&ours, library.data, library.size) && elf_open(&theirs, object.data, object.size))
            compare_shared_statics(findings, &ours, &theirs);
        EACH(symbol, check->their_code.symbols) {
            if (symbol->item->kind == PTX_KERNEL)
                table_put(task->arena, &sizes, symbol->name, strlen(symbol->name),
                          parameter_sizes(task->arena, symbol->item));
        }
    }

    return compare_libraries(task, &our_build->extension, library, their_build->library.payload, &sizes, findings,
                             launches);
}

// Each kind of image once, such as "compressed machine code for sm_90". fatbinary may find PTX too short to compress.
static bool describe_packing(Task *task, Extension extension, Strings *kinds) {
    Units units = {0};
    PackedImages images;
    if (!build_units(task, &extension, &units) || !read_packed_images(task, units.items, &images)) return false;
    EACH(image, images) {
        const char *kind = image->is_ptx ? "PTX" : image->is_compressed ? "compressed machine code" : "machine code";
        ADD(task->arena, kinds, arena_format(task->arena, "%s for %s", kind, image->target));
    }
    return true;
}

static bool check_packing(Task *task, const Extension *given, Findings *findings) {
    if (!given->project.architectures.list.count || !given->project.fatbinary) return true;
    change_request(task, "portable", json_true());
    change_request(task, "cuda_cflags", strings_to_json(given->cuda_cflags));
    change_request(task, "sources", json_pack("[{s:s}]", "path", own_headers(task, "check/packing.cu")));
    Extension trial;
    Strings ours = {0}, theirs = {0};
    if (!read_changed(task, &trial) || !describe_packing(task, trial, &ours) ||
        !describe_packing(task, only_exact(trial), &theirs))
        return false;
    EACH(kind, theirs) {
        if (!strings_contain(ours, *kind)) add_difference(findings, "a shipped library lacks %s", *kind);
    }
    EACH(kind, ours) {
        if (!strings_contain(theirs, *kind))
            add_difference(findings, "a shipped library has %s, and PyTorch's has not", *kind);
    }
    return true;
}

static json_t *lossy(const char *text) { return json_lossy_string(text, strlen(text)); }

static void report_findings(json_t *reply, const char *path, const Findings *findings) {
    EACH(what, findings->differences)
        json_array_append_new(json_object_get(reply, "differences"),
                              json_pack("{s:o,s:o}", "path", lossy(path), "what", lossy(*what)));
    EACH(note, findings->notes) json_array_append_new(json_object_get(reply, "notes"), lossy(*note));
    if (findings->differences.count) json_object_set_new(reply, "same", json_false());
}

static void report_file(Arena *arena, json_t *reply, const FileCheck *check) {
    const Unit *unit = check->ours;
    const Reason *why = &unit->reason;
    const char *reason = why->why && !unit->plan.is_split
                             ? arena_format(arena, "%s:%u: %s", base_name(why->file), why->line, why->why)
                             : "";
    const char *compiler = unit->built.device_compiler;
    json_array_append_new(json_object_get(reply, "files"),
                          json_pack("{s:o,s:s,s:o,s:s,s:i,s:i,s:i}", "path", lossy(unit->source->path), "route",
                                    ROUTE_NAMES[unit->route], "reason", lossy(reason), "device_compiler",
                                    compiler ? compiler : "", "functions", (int)check->functions, "kernels",
                                    (int)check->kernels, "identical_kernels", (int)check->identical_kernels));
    report_findings(reply, unit->source->path, &check->findings);
}

bool check_extension(Task *task, Frame *reply) {
    Arena *arena = task->arena;
    Extension given;
    Build ours = {0}, theirs = {0};
    if (!may_wait(task) || !read_extension(task, &given)) return false;
    ask_for_comparable_code(task, &given);
    if (!build_ours(task, &ours)) return false;
    bool has_theirs = build_theirs(task, &ours, &theirs);
    if (!has_theirs && task->failure.status != KJIT_ERROR_COMPILE) return false;

    FileChecks checks = {0};
    EACH(unit, ours.units) PUSH(arena, &checks, (FileCheck){.ours = unit, .theirs = theirs.units.items + checks.count});
    Findings findings = {.arena = arena};
    size_t launches = 0;
    if (!has_theirs)
        add_difference(&findings, "PyTorch's build fails: %s", task->failure.message);
    else if (!in_parallel_until_failure(task, check_file, checks.items, checks.count, sizeof(FileCheck)) ||
             !check_libraries(task, &ours, &theirs, checks, &findings, &launches) ||
             !check_packing(task, &given, &findings))
        return false;
    reply->header =
        json_pack("{s:b,s:i,s:[],s:[],s:[]}", "same", true, "launches", (int)launches, "files", "differences", "notes");
    EACH(check, checks) report_file(arena, reply->header, check);
    report_findings(reply->header, given.project.name, &findings);
    return true;
}
