// The `hip` backend's compiler: hiprtc, in a worker.
//
// hiprtc's own name expressions can't hold a cast, so each probe is a variable that is added to the source. Its name
// has the signature, and its value is the kernel.
#include <stdlib.h>

#include "build_id.h"
#include "daemon/build/workers.h"
#include "daemon/kernel/hip/code_object.h"
#include "daemon/kernel/probing.h"
#include "daemon/syntax/symbols.h"
#include "daemon/toolchain/host_compiler.h"
#include "daemon/toolchain/rocm.h"

static const char PROBE[] = "kjit::probe<";

// From the spellings that flags.c gives for NVRTC. The rest have no meaning here.
static const struct {
    const char *nvrtc, *clang;
} TRANSLATIONS[] = {
    {"--use_fast_math", "-fgpu-flush-denormals-to-zero -fno-hip-fp32-correctly-rounded-divide-sqrt"},
    {"--ftz=true", "-fgpu-flush-denormals-to-zero"},
    {"--fmad=false", "-ffp-contract=off"},
    {"--prec-div=false", "-fno-hip-fp32-correctly-rounded-divide-sqrt"},
    {"--prec-sqrt=false", "-fno-hip-fp32-correctly-rounded-divide-sqrt"},
    {"--disable-warnings", "-w"},
    {"--generate-line-info", "-gline-tables-only"},
    {"--device-debug", "-g -O0"},
};

typedef struct {
    Prober prober; // first, so that its pointer leads here
    const Rocm *rocm;
    Strings options, user_dirs;
} Build;

static void *prepare(Task *task, const KernelSource *source, KeyBuilder *key) {
    Rocm *rocm = NEW(task->arena, Rocm);
    if (!find_rocm(task, rocm)) return NULL;
    key_add(key, rocm->identity);
    key_add(key, KJIT_HIP_HEADERS_ID);
    key_add(key, KJIT_NVRTC_HEADERS_ID);
    return rocm;
}

static void add_flags(Arena *arena, Build *build) {
    const KernelSource *source = build->prober.source;
    ADD(arena, &build->options, arena_format(arena, "--offload-arch=%s", source->target),
        arena_format(arena, "-std=%s", standard_from_17(&source->flags)), "-Wno-c++11-narrowing", "-Wno-pass-failed",
        "-DHIP_ENABLE_WARP_SYNC_BUILTINS", "-Wno-pragma-once-outside-header");
    EACH(flag, source->flags.device) {
        for (size_t i = 0; i < COUNT(TRANSLATIONS); i++)
            if (equal(*flag, TRANSLATIONS[i].nvrtc))
                strings_extend(arena, &build->options, strings_split(arena, TRANSLATIONS[i].clang, ' '));
    }
}

// On the command line a macro such as N would break hiprtc's own header, so only HIP's settings go there.
static bool add_macros(Task *task, Build *build) {
    Strings macros = build->prober.source->flags.macros, later = {0};
    EACH(flag, macros) {
        bool is_setting = starts_with(*flag + strlen("-D") + strspn(*flag + strlen("-D"), "_"), "HIP");
        ADD(task->arena, is_setting ? &build->options : &later, *flag);
    }
    const char *file =
        scratch_file(task, scratch_folder(task), "flags.h", string_bytes(directives_for_flags(task->arena, later)));
    if (file) ADD(task->arena, &build->options, "-include", file);
    return file;
}

static void add_folders(Task *task, Build *build) {
    Arena *arena = task->arena;
    const KernelSource *source = build->prober.source;
    ADD(arena, &build->options, "-nostdinc", "-iquote", source->folder);
    ADD(arena, &build->user_dirs, source->folder);
    EACH(folder, source->flags.include_dirs) {
        if (is_toolkit_include_dir(arena, *folder)) continue;
        ADD(arena, &build->options, "-I", *folder);
        ADD(arena, &build->user_dirs, *folder);
    }
    Strings *installed = &build->prober.logged.installed_dirs;
    ADD(arena, installed, own_headers(task, "hip"), own_headers(task, "nvrtc"), own_headers(task, "common"));
    EACH(folder, *installed) ADD(arena, &build->options, "-I", *folder);
    const char *rocms = arena_format(arena, "%s/include", build->rocm->root);
    ADD(arena, &build->options, "-idirafter", rocms, "-include", own_headers(task, "hip/kjit/prelude.h"));
    ADD(arena, installed, rocms, work_folder(task));
}

static void fit_to_source(Task *task, const Preview *preview, Build *build) {
    bool is_hip_spelled = strstr(build->prober.source->text.data, "__HIP"), has_warp_masks = false;
    EACH(token, preview->tokens) {
        is_hip_spelled |= token->kind == TOKEN_INCLUDE && starts_with(token->text, "hip/");
        has_warp_masks |= is_any(token, "__shfl_sync __shfl_up_sync __shfl_down_sync __shfl_xor_sync __ballot_sync "
                                        "__any_sync __all_sync");
    }
    if (!is_hip_spelled) ADD(task->arena, &build->options, "-DKJIT_CUDA_SPELLED");
    if (!is_hip_spelled && has_warp_masks) ADD(task->arena, &build->options, "-DKJIT_WARPS_OF_32");
    if (preview->names_std) ADD(task->arena, &build->options, "-include", own_headers(task, "common/kjit/unasked.h"));
}

static Bytes with_probes(Arena *arena, const KernelSource *source, Strings names) {
    Text text = under_its_name(arena, source);
    if (names.count) text_format(&text, "\n\n#line 1 \"%s\"\n", WANTED_FILE);
    for (size_t i = 0; i < names.count; i++)
        text_format(&text,
                    "using kjit_held_%zu = kjit::Held<%s>; template <> __attribute__((used)) __device__ const void "
                    "*%s%zu, decltype(kjit::describe(kjit_held_%zu::kernel))> = (const void *)kjit_held_%zu::kernel;\n",
                    i, names.items[i], PROBE, i, i, i);
    return text_bytes(&text);
}

static Strings read_probes(Arena *arena, Bytes binary, size_t count) {
    Strings lowered = {0};
    for (size_t i = 0; i < count; i++) ADD(arena, &lowered, "", "");
    ElfFile object;
    if (!elf_open(&object, binary.data, binary.size)) return lowered;
    for (size_t i = 0; i < elf_symbol_count(&object); i++) {
        Elf64_Sym symbol;
        const char *mangled = elf_symbol(&object, i, &symbol), *name = demangle(arena, mangled);
        size_t index = starts_with(name, PROBE) ? strtoul(name + strlen(PROBE), NULL, 10) : count;
        if (index >= count) continue;
        lowered.items[2 * index] = function_held_by(&object, &symbol);
        lowered.items[2 * index + 1] = mangled;
    }
    return lowered;
}

static bool run(Prober *prober, Strings names, Product *product, Probed *out) {
    Build *build = (Build *)prober;
    Task *task = prober->task;
    Arena *arena = task->arena;
    const char *depfile = scratch_file(task, scratch_folder(task), "depfile", string_bytes(""));
    if (!depfile) return false;
    Strings options = {0};
    strings_extend(arena, &options, build->options);
    ADD(arena, &options, "-MD", "-MF", depfile);
    WorkerJob job = {.flavour = arena_format(arena, "%s %s", build->rocm->hiprtc, build->rocm->identity),
                     .payload = with_probes(arena, prober->source, names)};
    job.header = arena_json(
        arena, allocated(json_pack("{s:s,s:s,s:s*,s:s,s:o,s:s}", "compiler", "hiprtc", "hiprtc", build->rocm->hiprtc,
                                   "comgr", build->rocm->comgr, "target", prober->source->target, "options",
                                   strings_to_json(options), "work_folder", work_folder(task))));
    CompilerRun preview = {depfile,           build->user_dirs,     prober->logged.installed_dirs,
                           work_folder(task), prober->source->text, note_compiler_start()};
    Frame reply;
    if (!workers_run(task, &job, &reply)) {
        if (task->failure.status == KJIT_ERROR_COMPILE && strchr(prober->source->target, ':'))
            task_fail(task, KJIT_ERROR_COMPILE, "%s, as it does where an architecture lacks a feature: is %s right?",
                      task->failure.message, prober->source->target);
        return false;
    }
    const char *problem = get_string(reply.header, "problem"), *refusal = get_string(reply.header, "refusal");
    if (problem || refusal)
        return task_fail(task, problem ? KJIT_ERROR_SYSTEM : KJIT_ERROR_COMPILE, "%s", problem ? problem : refusal);
    *out = (Probed){get_flag(reply.header, "succeeded"),
                    with_original_names(arena, get_string_or(reply.header, "log", "")),
                    read_probes(arena, reply.payload, names.count), reply.payload};
    if (out->succeeded) record_compiler_inputs(task, &preview, product);
    return true;
}

// Other functions are hidden.
static bool is_entry(const Elf64_Sym *symbol) {
    return ELF64_ST_BIND(symbol->st_info) != STB_LOCAL && ELF64_ST_VISIBILITY(symbol->st_other) != STV_HIDDEN;
}

static const char *remedy_for(const char *header) {
    return is_nvidias_header(header) ? "this header of CUDA's can't be used on an AMD target"
                                     : remedy_for_host_header(header);
}

static bool names_the_grid(const Preview *preview) {
    EACH(token, preview->tokens) {
        if (is(token, "this_grid")) return true;
    }
    return false;
}

static bool compile(Task *task, const KernelSource *source, void *rocm, Product *product) {
    Preview preview = preview_source(task, source,
                                     "#define __HIP__ 1\n#define __HIPCC__ 1\n#define __HIPCC_RTC__ 1\n"
                                     "#define __HIP_PLATFORM_AMD__ 1\n#define __HIP_DEVICE_COMPILE__ 1\n");
    LoggedSource logged = {source->name, source->text, {0}, remedy_for};
    Build build = {{task, source, preview.items, logged, WANTED_FILE, 1, run, is_entry}, rocm};
    add_flags(task->arena, &build);
    if (!add_macros(task, &build)) return false;
    add_folders(task, &build);
    fit_to_source(task, &preview, &build);
    Probed probed;
    if (!compile_with_probes(&build.prober, product, &probed)) return false;
    ElfFile object;
    json_t *kernels = json_object_get(product->meta, "kernels");
    if (elf_open(&object, probed.binary.data, probed.binary.size)) {
        describe_hip_resources(task->arena, &object, kernels);
        // Unoptimised, or with calls through pointers, every kernel takes all the hidden arguments.
        if (!source->flags.debug && names_the_grid(&preview))
            mark_hip_cooperative_kernels(task->arena, &object, kernels);
    }
    json_object_set_new(product->meta, "log", json_string(probed.log));
    product->payload = probed.binary;
    return true;
}

const Compiler HIP_COMPILER = {"gfx", prepare, compile};
