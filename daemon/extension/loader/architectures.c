#include "daemon/extension/loader/architectures.h"

#include <ctype.h>
#include <stdlib.h>

#include "daemon/toolchain/shell_words.h"
#include "daemon/toolchain/target.h"

static const char ARCHITECTURE_FLAGS[] = "-arch --gpu-architecture -gencode --generate-code";

// Names that TORCH_CUDA_ARCH_LIST may use though the installed PyTorch is too old for them. Its own meaning of a name
// comes first.
static const char LATER_FAMILIES[] = "Blackwell+Tegra=11.0 Blackwell=10.0;10.3;12.0;12.1+PTX Rubin=10.7+PTX";

// The number is such as "90a".
static void add(Arena *arena, Architectures *out, const char *number, bool cubin, bool ptx) {
    const char *target = arena_format(arena, "sm_%s", number);
    EACH(known, out->list) {
        if (!equal(known->target, target)) continue;
        known->wants_cubin |= cubin;
        known->wants_ptx |= ptx;
        return;
    }
    PUSH(arena, &out->list, (Architecture){target, cubin, ptx});
}

static void add_gencode(Arena *arena, Strings *flags, const char *kind, const char *number) {
    const char *flag = arena_format(arena, "-gencode=arch=compute_%s,code=%s_%s", number, kind, number);
    if (!strings_contain(*flags, flag)) ADD(arena, flags, flag);
}

static void add_flags(Arena *arena, Architectures *out, const char *number, bool ptx) {
    add_gencode(arena, &out->flags, "sm", number);
    if (ptx) add_gencode(arena, &out->flags, "compute", number);
}

static Strings visible_gpus(Task *task, const Extension *extension, const char *prefix) {
    Strings targets = {0};
    const char *chosen = client_variable(task, "KJIT_TARGET");
    if (chosen && starts_with(chosen, prefix))
        ADD(task->arena, &targets, choose_target(task, chosen));
    else if (!extension->gpus.count)
        ADD(task->arena, &targets, detected_target(task));
    else
        targets = extension->gpus;
    return targets;
}

static bool add_visible(Task *task, const Extension *extension, Architectures *out) {
    Strings targets = visible_gpus(task, extension, "sm_");
    if (!targets.count) return false;
    if (!starts_with(targets.items[0], "sm_")) {
        add_notice(task,
                   "no NVIDIA GPU found, so extensions are built for 8.0+PTX; TORCH_CUDA_ARCH_LIST chooses others");
        add(task->arena, out, "80", true, true);
        add_flags(task->arena, out, "80", true);
        return true;
    }
    out->are_local = !extension->project.is_portable;
    EACH(target, targets) {
        bool is_last = target == targets.items + targets.count - 1;
        add(task->arena, out, *target + strlen("sm_"), true, is_last && extension->project.is_portable);
        add_flags(task->arena, out, *target + strlen("sm_"), is_last);
    }
    return true;
}

static const char *without_families(Arena *arena, const Extension *extension, const char *list) {
    Strings families = {0}, entries = strings_split(arena, replace_all(arena, list, " ", ";"), ';');
    strings_extend(arena, &families, strings_split(arena, LATER_FAMILIES, ' '));
    strings_extend(arena, &families, extension->project.torch.families);
    EACH(entry, entries) {
        const char *versions = variable_among(families, *entry);
        size_t length = strlen(*entry) - (ends_with(*entry, "+PTX") ? strlen("+PTX") : 0);
        const char *without_ptx = variable_among(families, arena_copy(arena, *entry, length));
        if (versions)
            *entry = versions;
        else if (without_ptx)
            *entry = arena_format(arena, "%s+PTX", without_ptx);
    }
    return strings_join(arena, entries, ";");
}

static bool add_listed(Task *task, const Extension *extension, const char *list, Architectures *out) {
    Arena *arena = task->arena;
    Strings entries = strings_split(arena, without_families(arena, extension, list), ';');
    EACH(entry, entries) {
        size_t major = strspn(*entry, "0123456789");
        const char *dot = *entry + major;
        bool is_version = major && major < 3 && *dot == '.' && isdigit((unsigned char)dot[1]);
        const char *suffix = is_version ? dot + 2 + (dot[2] == 'a' || dot[2] == 'f') : "?";
        if (*suffix && !equal(suffix, "+PTX"))
            return task_fail(task, KJIT_ERROR_REQUEST,
                             "Unknown CUDA arch (%.40s) in TORCH_CUDA_ARCH_LIST: write it as 9.0 or 9.0+PTX", *entry);
        const char *number = arena_format(arena, "%.*s%.*s", (int)major, *entry, (int)(suffix - dot - 1), dot + 1);
        add(arena, out, number, true, *suffix);
        add_flags(arena, out, number, *suffix);
    }
    return true;
}

// The value is "sm_90", "compute_90", or "arch=compute_90,code=" and a list of those.
static void add_flag_value(Arena *arena, const char *value, Architectures *out, const char **why_exact) {
    const char *code = strstr(value, "code="), *virtual = code ? strstr(value, "arch=compute_") : NULL;
    if (virtual) virtual += strlen("arch=compute_");
    size_t before = out->list.count;
    for (const char *at = code ? code : value; (at = strchr(at, '_')); at++) {
        const char *number = arena_copy(arena, at + 1, strspn(at + 1, "0123456789af"));
        bool is_real = at > value && at[-1] == 'm';
        add(arena, out, number, is_real, !is_real || !code);
        if (strstr(value, "lto") ||
            (code && (!virtual || strspn(virtual, "0123456789af") != strlen(number) || !starts_with(virtual, number))))
            *why_exact = arena_format(arena, "NVRTC has no equivalent of %s", value);
    }
    if (!before && !out->list.count) *why_exact = arena_format(arena, "NVRTC has no equivalent of %s", value);
}

static bool flags_name_architectures(const Extension *extension) {
    EACH(flag, extension->cuda_cflags) {
        if (word_in_list(*flag, strcspn(*flag, "="), ARCHITECTURE_FLAGS)) return true;
    }
    return false;
}

static bool add_from_flags(Task *task, const Extension *extension, Architectures *out, const char **why_exact) {
    Strings loaders = out->flags;
    out->flags = (Strings){0};
    EACH(flag, extension->cuda_cflags) {
        size_t length = strcspn(*flag, "=");
        if (word_in_list(*flag, length, "-code --gpu-code")) *why_exact = "NVRTC has no equivalent of -code";
        if (!word_in_list(*flag, length, ARCHITECTURE_FLAGS)) continue;
        const char *value = (*flag)[length] ? *flag + length + 1 : flag[1] ? flag[1] : "";
        if (!equal(value, "native"))
            add_flag_value(task->arena, value, out, why_exact);
        else if (!add_visible(task, extension, out))
            return false;
    }
    out->flags = loaders;
    return true;
}

static bool choose_for_rocm(Task *task, const Extension *extension, Architectures *out) {
    Arena *arena = task->arena;
    const char *given = arena_format(arena, "%s %s", strings_join(arena, extension->cflags, " "),
                                     strings_join(arena, extension->cuda_cflags, " "));
    if (!strstr(given, "gpu-rdc")) ADD(arena, &out->flags, "-fno-gpu-rdc");
    if (strstr(given, "offload-arch") || strstr(given, "amdgpu-target")) return true;
    const char *list = client_variable(task, "PYTORCH_ROCM_ARCH");
    Strings targets =
        list ? strings_split(arena, replace_all(arena, list, " ", ";"), ';') : visible_gpus(task, extension, "gfx");
    EACH(target, targets) {
        if (!starts_with(*target, "gfx"))
            return task_fail(task, KJIT_ERROR_REQUEST, "no AMD GPU found: set PYTORCH_ROCM_ARCH, such as to gfx942");
        ADD(arena, &out->flags, arena_format(arena, "--offload-arch=%s", *target));
    }
    return list || targets.count;
}

// As the driver chooses: a cubin for the GPU's major version, else PTX, and of either the latest that is not too new.
static int fitness(const Architecture *architecture, const char *gpu, bool as_ptx) {
    char *variant;
    long own = strtol(architecture->target + strlen("sm_"), &variant, 10), wanted = number_of_target(gpu);
    bool needs_same_major = !as_ptx || *variant == 'f';
    if (!(as_ptx ? architecture->wants_ptx : architecture->wants_cubin) || own > wanted ||
        (*variant == 'a' && own != wanted) || (needs_same_major && own / 10 != wanted / 10))
        return 0;
    return (as_ptx ? 0 : 10000) + 2 * (int)own + (*variant != '\0');
}

// Without the toolkit's fatbinary a library can hold one image, so it gets the one that this machine would run.
static void narrow(Task *task, const Extension *extension, Architectures *out, const char **why_exact) {
    Strings gpus = extension->project.is_portable ? (Strings){0} : visible_gpus(task, extension, "sm_");
    Architecture best = {0};
    int best_fitness = 0;
    EACH(architecture, out->list) {
        for (int as_ptx = 0; gpus.count && as_ptx < 2; as_ptx++) {
            int fit = starts_with(gpus.items[0], "sm_") ? fitness(architecture, gpus.items[0], as_ptx)
                                                        : !as_ptx && architecture->wants_cubin;
            if (fit <= best_fitness) continue;
            best = (Architecture){architecture->target, !as_ptx, as_ptx};
            best_fitness = fit;
        }
    }
    bool is_one_cubin = out->list.count == 1 && !out->list.items->wants_ptx && !extension->project.is_portable;
    if (best_fitness) {
        out->list.items[0] = best;
        out->list.count = 1;
    } else if (!is_one_cubin) {
        *why_exact = "packing these architectures takes the CUDA toolkit's fatbinary, which is not in CUDA_HOME/bin";
    }
}

bool choose_architectures(Task *task, const Extension *extension, Architectures *out) {
    *out = (Architectures){0};
    if (extension->project.torch.rocm_home) return choose_for_rocm(task, extension, out);
    if (flags_name_architectures(extension)) return true;
    const char *list = client_variable(task, "TORCH_CUDA_ARCH_LIST");
    if (list && !equal(list, "native") && !add_listed(task, extension, list, out)) return false;
    return out->list.count || add_visible(task, extension, out);
}

bool foretell_images(Task *task, const Extension *extension, Architectures *out, const char **why_exact) {
    if (!add_from_flags(task, extension, out, why_exact)) return false;
    if (!extension->project.fatbinary) narrow(task, extension, out, why_exact);
    return true;
}

Strings gencode_flags(Arena *arena, const Project *project) {
    Strings flags = {0};
    EACH(architecture, project->architectures.list) {
        if (architecture->wants_cubin) add_gencode(arena, &flags, "sm", architecture->target + strlen("sm_"));
        if (architecture->wants_ptx) add_gencode(arena, &flags, "compute", architecture->target + strlen("sm_"));
    }
    return flags;
}
