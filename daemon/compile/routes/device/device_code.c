// The stubs in the host object name the kernel instances that are needed. Where the text already shows them, the
// device half is compiled meanwhile, and kept if the object agrees.
//
// NVRTC has the half where it is known to make what nvcc makes, and nvcc has it otherwise, or once NVRTC has failed.
// Each run reports its layouts as the names of kjit::fact instances, which must equal the host compiler's.
#include "daemon/compile/routes/device/device_code.h"

#include <assert.h>
#include <stdlib.h>

#include "daemon/compile/routes/device/deferral.h"
#include "daemon/compile/routes/device/fatbin.h"
#include "daemon/compile/routes/mistakes.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/split/guess.h"
#include "daemon/compile/split/nvrtc_limits.h"
#include "daemon/support/compiler_messages.h"
#include "daemon/toolchain/demangler.h"
#include "util/elf.h"

// These leave device code alone. nvcc heeds others of its host compiler's, such as -funsigned-char.
static const char HOST_ONLY_FLAGS[] =
    "-std= -m -O -pthread -fopenmp -fno-strict-aliasing -funroll -fno-omit -fstack-prot -fno-plt -ftree";

static bool may_use_nvcc(const Project *project) { return project->nvcc && project->device_compiler != DEVICE_NVRTC; }

// Without PyTorch's headers, nvcc's stages take a whole file in about the time that its tools take for a half.
static bool gains_only_from_nvrtc(const Unit *unit) { return unit->project->is_launched && !unit->has_torch; }

static bool is_given_up(const DeviceBuild *build) {
    return gains_only_from_nvrtc(build->unit) && build->verdict.kind == DECLINED && build->verdict.lack == LACKS_ALL;
}

static Reason about_file(const DeviceBuild *build, const char *why) {
    return (Reason){.why = why, .file = build->unit->source->path, .line = 1};
}

static Reason why_prefer_nvcc(Arena *arena, const DeviceBuild *build) {
    const Project *project = build->unit->project;
    const CudaToolkit *nvrtc = &project->toolkit;
    if (project->is_strict) return about_file(build, "KJIT_STRICT is set");
    if (project->nvcc_flags.beyond_nvrtc)
        return about_file(build, arena_format(arena, "NVRTC lacks %s", project->nvcc_flags.beyond_nvrtc));
    if (project->nvcc_passes.minor != nvrtc->minor) return about_file(build, "NVRTC is of another release");
    EACH(flag, project->cu_flags.dialect) {
        if (!starts_with_any(*flag, HOST_ONLY_FLAGS))
            return about_file(build, arena_format(arena, "%s may change device code", *flag));
    }
    EACH(target, build->targets) {
        Reason reason = why_nvcc_is_better(&target->half, nvrtc->major * 100 + nvrtc->minor >= 1305);
        if (reason.why) return reason;
        if (print_device_half(&target->half, NULL).drops_unknown_headers)
            return about_file(build, "it includes a header that NVRTC can't read");
    }
    return (Reason){0};
}

// nvcc reads each template's body where it stands, but only in its pass for the host, which a split file never gets. A
// device pass can be told to do the same. That may change what a name means, so such a run only checks.
static bool needs_template_check(const DeviceBuild *build) {
    if (!build->uses_nvcc || !build->unit->project->is_strict) return false;
    EACH(part, build->targets.items->half.half.parts) {
        if (part->is_kept && part->form == FORM_WHOLE && find_word(part->item->begin, part->item->end, "template"))
            return true;
    }
    return false;
}

static Verdict run_shards(Task *task, DeviceBuild *build) {
    Arena *arena = task->arena;
    const Target *first = build->targets.items;
    assert(first);
    LIST(DeviceJob) jobs = {0};
    EACH(target, build->targets) {
        EACH(shard, build->shards) {
            DeviceSource source = source_for(arena, build, target, shard);
            if (source.reason.why) return declined(LACKS_NVCC, source.reason);
            DeviceJob job = job_for(task, build, target, &source);
            ask_for_kernels(arena, &job, addresses_of(arena, shard->instances), build->unit->host.variables,
                            source.layouts);
            PUSH(arena, &jobs, job);
        }
    }
    build->modules.count = jobs.count;
    if (needs_template_check(build)) {
        Shard everything = whole_file(build);
        DeviceSource source = source_for(arena, build, first, &everything);
        DeviceJob check = job_for(task, build, first, &source);
        check.only_checks = check.parses_templates = true;
        PUSH(arena, &jobs, check);
    }
    build->modules.items = NEW_ARRAY(arena, DeviceModule, jobs.count);
    return build_device_jobs(task, jobs.items, jobs.count, build->modules.items)
               ? built()
               : judge_device_failure(task, build->unit, &first->half);
}

static Verdict compile_split(Task *task, DeviceBuild *build) {
    const DeviceHalf *half = &build->targets.items->half;
    bool has_code = false;
    EACH(target, build->targets) has_code |= target->half.has_code;
    build->modules.count = build->shards.count = 0;
    if (!has_code) return built();
    EACH(instance, build->instances) instance->number = (size_t)(instance - build->instances.items);
    build->shards = deal_instances(task->arena, build->unit, half, build->instances);
    if (build->may_defer && defer_kernels(task, build)) return built();
    Verdict verdict = run_shards(task, build);
    bool must_be_one = false;
    for (size_t i = 0; verdict.kind == BUILT && i < build->modules.count; i += build->shards.count)
        must_be_one |= shards_share_something(task, half, build->modules.items + i, build->shards.count);
    if (!must_be_one) return verdict;
    build->shards = (Shards){0};
    PUSH(task->arena, &build->shards, whole_file(build));
    return run_shards(task, build);
}

static Verdict compile_device_half(Task *task, DeviceBuild *build) {
    const Project *project = build->unit->project;
    Verdict verdict = read_targets(task, build);
    if (verdict.kind != BUILT) return verdict;
    assert(build->targets.count);
    build->uses_nvcc |= project->device_compiler == DEVICE_NVCC;
    if (build->uses_nvcc && !project->nvcc)
        return declined(LACKS_ALL, about_file(build, "KJIT_DEVICE_COMPILER asks for nvcc"));
    if (!build->uses_nvcc) {
        Reason reason = split_targets(task->arena, build);
        if (!may_use_nvcc(project)) return reason.why ? declined(LACKS_NVCC, reason) : compile_split(task, build);
        if (!reason.why) reason = why_prefer_nvcc(task->arena, build);
        if (!reason.why) {
            verdict = compile_split(task, build);
            if (verdict.kind == BUILT || verdict.kind == SYSTEM_FAILURE) return verdict;
            reason = verdict.reason.why ? verdict.reason : about_file(build, "NVRTC fails on it");
        }
        if (gains_only_from_nvrtc(build->unit)) return declined(LACKS_ALL, reason);
        build->why_nvcc = reason;
        build->uses_nvcc = true;
    }
    Reason reason = split_targets(task->arena, build);
    return reason.why ? declined(LACKS_NVCC, reason) : compile_split(task, build);
}

// _ZN4kjit4factILm1234EE...
static uint64_t number_at(Strings symbols, size_t place) {
    const char *start = place < symbols.count ? strstr(symbols.items[place], "4factILm") : NULL;
    return start ? strtoull(start + strlen("4factILm"), NULL, 10) : 0;
}

static Reason compare_layouts(Arena *arena, const DeviceBuild *build) {
    Table host_values = host_facts(arena, build);
    for (size_t i = 0; i < build->modules.count; i++) {
        const Shard *shard = &build->shards.items[i % build->shards.count];
        Strings lowered = build->modules.items[i].lowered;
        size_t next = shard->instances.count + build->unit->host.variables.count;
        EACH(dealt, shard->instances) {
            const Instance *instance = &build->instances.items[dealt->number]; // what was dealt may be the guess
            if (number_at(lowered, next++) != instance->layout)
                return because_of(build->unit->host.kernels.items[instance->place]->name,
                                  "host and device code lay out a kernel's parameters differently");
        }
        EACH(fact, build->targets.items[i / build->shards.count].layouts) {
            uint64_t own = number_at(lowered, next++);
            const void *other = table_find(&host_values, (const char *)&fact->id, sizeof fact->id);
            if (other && memcmp(other, &own, sizeof own) != 0)
                return because_of(fact->name, arena_format(arena, "host and device code lay out %s differently",
                                                           token_string(arena, fact->name)));
        }
    }
    return (Reason){0};
}

static Verdict add_images(Task *task, const DeviceBuild *build) {
    Arena *arena = task->arena;
    Unit *unit = build->unit;
    Text log = text_new(arena);
    for (size_t shard = 0; shard < build->shards.count; shard++) {
        Image image = {0};
        EACH(dealt, build->shards.items[shard].instances)
            ADD(arena, &image.host_names, build->instances.items[dealt->number].type_name);
        strings_extend(arena, &image.host_names, unit->host.variables);
        DeviceModule *modules = NEW_ARRAY(arena, DeviceModule, build->targets.count);
        for (size_t target = 0; target < build->targets.count; target++) {
            const DeviceModule *module = &build->modules.items[target * build->shards.count + shard];
            modules[target] = *module;
            // Each shard has all the device functions, and so their warnings.
            if (!strstr(log.data, module->log)) text_add(&log, module->log);
            PUSH(arena, &unit->built.modules, module->entry);
            if (!target) image.device_names = module->lowered;
            for (size_t i = 0; i < image.host_names.count; i++)
                if (!equal(module->lowered.items[i], image.device_names.items[i]))
                    return declined(LACKS_NVCC, (Reason){"its kernels' symbols differ between architectures",
                                                         unit->source->path, 1});
        }
        if (!image.host_names.count) continue;
        if (!pack_image(task, unit->project, modules, &image.code)) return judge_header_failure(task, unit);
        PUSH(arena, &unit->built.images, image);
    }
    unit->built.device_log = log.data;
    if (build->modules.count) unit->built.device_compiler = build->uses_nvcc ? "nvcc" : "nvrtc";
    return built();
}

static Verdict add_recipe(Arena *arena, const DeviceBuild *build) {
    Image image = {build->recipe, .is_recipe = true};
    image.device_names = addresses_of(arena, build->instances);
    EACH(instance, build->instances) ADD(arena, &image.host_names, instance->type_name);
    PUSH(arena, &build->unit->built.images, image);
    build->unit->built.needs_helper[HELPER_LAZY] = true;
    build->unit->built.device_compiler = build->uses_nvcc ? "nvcc" : "nvrtc";
    return built();
}

typedef struct {
    Unit *unit;
    Verdict (*compile_host)(Task *, Unit *);
    Verdict host_verdict;
    DeviceBuild device;
} Halves;

typedef struct {
    Halves *halves;
    bool is_host;
} Side;

// A failure of the host half ends the other's run; the other's must wait for the host's verdict.
static bool compile_side(Task *task, void *item) {
    const Side *side = item;
    Halves *halves = side->halves;
    if (side->is_host) return (halves->host_verdict = halves->compile_host(task, halves->unit)).kind == BUILT;
    halves->device.verdict = compile_device_half(task, &halves->device);
    return !is_given_up(&halves->device);
}

// An error in the lines that name the instances may come of the guess.
static bool is_guess_usable(Task *task, DeviceBuild *build, Instances *real) {
    const Verdict *verdict = &build->verdict;
    bool blames_source = verdict->kind == DECLINED && !compiler_says(verdict->failure.log, SAYS_IN_ADDED_LINES);
    return (verdict->kind == BUILT || blames_source) && match_guess(task->arena, build->instances, real);
}

// A lazy build names the instances as an eager one would, so that each finds the other's shards in the cache.
static void adopt_guess(Arena *arena, Instances guessed, Instances *real) {
    if (!match_guess(arena, guessed, real)) return;
    for (size_t i = 0; i < real->count; i++) {
        real->items[i].address = guessed.items[i].address;
        real->items[i].signature = NULL;
    }
}

// Where a split file can't be lazy, nvcc's stages can. They take seconds longer, which a few instances would not repay.
static bool prefers_lazy_stages(const Unit *unit, size_t instances) {
    enum { FEWEST_INSTANCES = 4 };
    const Project *project = unit->project;
    return project->has_lazy_stages && project->nvcc && project->allows[ROUTE_EXACT] && instances >= FEWEST_INSTANCES &&
           (!project->lazy_settings || unit->host.variables.count);
}

Verdict compile_halves(Task *task, Unit *unit, Verdict (*compile_host)(Task *, Unit *)) {
    Arena *arena = task->arena;
    Halves halves = {unit, compile_host, .device = {unit, .verdict = {SYSTEM_FAILURE}}};
    DeviceBuild *build = &halves.device;
    Side sides[] = {{&halves, true}, {&halves, false}};
    bool has_guess = guess_instances(arena, &unit->host, &build->instances);
    Verdict for_lazy_stages =
        declined(LACKS_NVCC, (Reason){"its kernels can be left for their first use only if nvcc has the whole file",
                                      unit->source->path, 1});
    if (has_guess && prefers_lazy_stages(unit, build->instances.count)) return for_lazy_stages;
    build->may_defer = unit->project->lazy_settings && (!has_guess || build->instances.count >= FEWEST_DEFERRED);
    bool runs_beside = has_guess && !build->may_defer;
    if (!has_guess && gains_only_from_nvrtc(unit)) // its host half might be compiled for nothing
        return declined(LACKS_ALL, about_file(build, "only a compiler can tell which kernels it launches"));
    in_parallel_until_failure(task, compile_side, sides, runs_beside ? 2 : 1, sizeof(Side));
    if (is_given_up(build)) return build->verdict;
    if (halves.host_verdict.kind != BUILT) return halves.host_verdict;

    Bytes object;
    ElfFile elf;
    Instances real;
    if (!map_entry(task, unit->built.object, &object)) return failed(task);
    if (!elf_open(&elf, object.data, object.size))
        return declined(LACKS_NVCC, (Reason){"the host compiler's output is not an ELF object", unit->source->path, 1});
    Strings symbols = stub_symbols(arena, &elf);
    const char *unreadable = read_instances(arena, symbols, demangle_all(task, symbols), &real);
    if (unreadable) return declined(LACKS_NVCC, (Reason){unreadable, unit->source->path, 1});
    if (prefers_lazy_stages(unit, real.count)) return for_lazy_stages;
    bool is_done = runs_beside && is_guess_usable(task, build, &real);
    if (has_guess && !runs_beside) adopt_guess(arena, build->instances, &real);
    build->instances = real;
    build->host_layouts = elf_section_named(&elf, LAYOUTS_SECTION);
    Verdict verdict = is_done ? build->verdict : compile_device_half(task, build);
    Reason reason = verdict.kind == BUILT ? compare_layouts(arena, build) : (Reason){0};
    if (reason.why && !build->uses_nvcc && may_use_nvcc(unit->project)) {
        build->uses_nvcc = true;
        build->why_nvcc = reason;
        verdict = compile_device_half(task, build);
        reason = verdict.kind == BUILT ? compare_layouts(arena, build) : (Reason){0};
    }
    unit->built.has_stubs = unit->host.needs_stubs;
    if (reason.why) return declined(LACKS_NVCC, reason);
    if (verdict.kind != BUILT) return verdict;
    if (build->modules.count || build->recipe.size) unit->built.why_not_nvrtc = build->why_nvcc;
    unit->built.could_be_lazy = !build->recipe.size && real.count >= FEWEST_DEFERRED;
    return build->recipe.size ? add_recipe(arena, build) : add_images(task, build);
}
