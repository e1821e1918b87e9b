#include "daemon/extension/spec/architectures.h"

#include <ctype.h>
#include <stdlib.h>

#include "daemon/toolchain/target.h"

// The names that TORCH_CUDA_ARCH_LIST may use, each before any that it starts with.
static const char *const FAMILIES[][2] = {
    {"Kepler+Tesla", "3.7"},     {"Kepler", "3.5+PTX"},
    {"Maxwell+Tegra", "5.3"},    {"Maxwell", "5.0;5.2+PTX"},
    {"Pascal", "6.0;6.1+PTX"},   {"Volta+Tegra", "7.2"},
    {"Volta", "7.0+PTX"},        {"Turing", "7.5+PTX"},
    {"Ampere+Tegra", "8.7"},     {"Ampere", "8.0;8.6+PTX"},
    {"Ada", "8.9+PTX"},          {"Hopper", "9.0+PTX"},
    {"Blackwell+Tegra", "11.0"}, {"Blackwell", "10.0;10.3;12.0;12.1+PTX"},
};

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

static void add_flags(Arena *arena, Architectures *out, const char *number, bool ptx) {
    ADD(arena, &out->flags, arena_format(arena, "-gencode=arch=compute_%s,code=sm_%s", number, number));
    if (ptx) ADD(arena, &out->flags, arena_format(arena, "-gencode=arch=compute_%s,code=compute_%s", number, number));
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
    EACH(target, targets) {
        bool is_last = target == targets.items + targets.count - 1;
        add(task->arena, out, *target + strlen("sm_"), true, is_last && extension->is_portable);
        add_flags(task->arena, out, *target + strlen("sm_"), is_last);
    }
    return true;
}

static bool add_listed(Task *task, const char *list, Architectures *out) {
    Arena *arena = task->arena;
    for (size_t i = 0; i < COUNT(FAMILIES); i++) list = replace_all(arena, list, FAMILIES[i][0], FAMILIES[i][1]);
    Strings entries = strings_split(arena, replace_all(arena, list, " ", ";"), ';');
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
static void add_flag_value(Arena *arena, const char *value, Architectures *out) {
    const char *code = strstr(value, "code="), *virtual = code ? strstr(value, "arch=compute_") : NULL;
    if (virtual) virtual += strlen("arch=compute_");
    size_t before = out->list.count;
    for (const char *at = code ? code : value; (at = strchr(at, '_')); at++) {
        const char *number = arena_copy(arena, at + 1, strspn(at + 1, "0123456789af"));
        bool is_real = at > value && at[-1] == 'm';
        add(arena, out, number, is_real, !is_real || !code);
        if (strstr(value, "lto") ||
            (code && (!virtual || strspn(virtual, "0123456789af") != strlen(number) || !starts_with(virtual, number))))
            out->why_exact = arena_format(arena, "NVRTC has no equivalent of %s", value);
    }
    if (!before && !out->list.count) out->why_exact = arena_format(arena, "NVRTC has no equivalent of %s", value);
}

// Returns whether the flags name any.
static bool add_from_flags(Task *task, const Extension *extension, Architectures *out, bool *failed) {
    bool named = false;
    EACH(flag, extension->cuda_cflags) {
        size_t length = strcspn(*flag, "=");
        if (word_in_list(*flag, length, "-code --gpu-code")) out->why_exact = "NVRTC has no equivalent of -code";
        if (!word_in_list(*flag, length, "-arch --gpu-architecture -gencode --generate-code")) continue;
        const char *value = (*flag)[length] ? *flag + length + 1 : flag[1] ? flag[1] : "";
        named = true;
        if (equal(value, "native"))
            *failed |= !add_visible(task, extension, out);
        else
            add_flag_value(task->arena, value, out);
    }
    out->flags = (Strings){0};
    return named;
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
    long own = strtol(architecture->target + strlen("sm_"), &variant, 10),
         wanted = strtol(gpu + strlen("sm_"), NULL, 10);
    bool needs_same_major = !as_ptx || *variant == 'f';
    if (!(as_ptx ? architecture->wants_ptx : architecture->wants_cubin) || own > wanted ||
        (*variant == 'a' && own != wanted) || (needs_same_major && own / 10 != wanted / 10))
        return 0;
    return (as_ptx ? 0 : 10000) + 2 * (int)own + (*variant != '\0');
}

// Without the toolkit's fatbinary a library can hold one image, so it gets the one that this machine would run.
static bool narrow(Task *task, const Extension *extension, Architectures *out) {
    Strings gpus = extension->is_portable ? (Strings){0} : visible_gpus(task, extension, "sm_");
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
    bool is_one_cubin = out->list.count == 1 && !out->list.items->wants_ptx && !extension->is_portable;
    if (best_fitness) {
        out->list.items[0] = best;
        out->list.count = 1;
    } else if (!is_one_cubin) {
        out->why_exact =
            "packing these architectures takes the CUDA toolkit's fatbinary, which is not in CUDA_HOME/bin";
    }
    return true;
}

bool choose_architectures(Task *task, const Extension *extension, Architectures *out) {
    *out = (Architectures){0};
    if (extension->torch.rocm_home) return choose_for_rocm(task, extension, out);
    const char *list = client_variable(task, "TORCH_CUDA_ARCH_LIST");
    bool failed = false;
    if (!add_from_flags(task, extension, out, &failed)) {
        failed = list && !equal(list, "native") && !add_listed(task, list, out);
        if (!failed && !out->list.count) failed = !add_visible(task, extension, out);
    }
    return !failed && (extension->fatbinary || narrow(task, extension, out));
}
