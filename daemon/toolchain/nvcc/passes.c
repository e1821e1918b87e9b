#include "daemon/toolchain/nvcc/passes.h"

#include <stdlib.h>

// The user's -D reaches the host compiler as two words, but as one through -Xcompiler, like nvcc's own.
static const char OWN_MACROS[] = "-D__CUDA_ARCH -D__CUDACC -D__CUDA_API_VER -D__NV -DCUDA_DOUBLE_MATH_FUNCTIONS";

// The user's macros are in every pass, so one that the host's lacks is nvcc's, whatever a later release calls it.
static bool is_own_macro(const NvccPasses *passes, const char *word) {
    return starts_with_any(word, OWN_MACROS) ||
           (starts_with(word, "-D") && word[2] && !strings_contain(passes->preprocess->options, word));
}

// The folder that the option at `word` names, or NULL.
static const char *named_folder(const char *const *word) {
    if (one_of(*word, "-I -isystem")) return word[1];
    return starts_with(*word, "-I") ? *word + 2 : starts_with(*word, "-isystem") ? *word + strlen("-isystem") : NULL;
}

HostOptionsByOrigin host_options_of(Arena *arena, const NvccPasses *passes, const Stage *stage) {
    HostOptionsByOrigin options = {0};
    const char *toolkit = arena_format(arena, "%s/../", passes->stages.folder); // as nvcc.profile spells it
    for (const char **word = stage->options.items; word && *word; word++) {
        const char *value = one_of(*word, "-D -U -I -isystem -include -x") ? word[1] : NULL,
                   *folder = named_folder(word);
        if (is_own_macro(passes, *word)) {
            ADD(arena, &options.own_macros, *word);
        } else if (folder && starts_with(folder, toolkit)) {
            ADD(arena, &options.own_folders, *word, value);
        } else if (value ? one_of(value, "c++ cuda_runtime.h") && one_of(*word, "-x -include")
                         : one_of(*word, "-E -c -m64")) {
            ADD(arena, &options.own_others, *word, value);
        } else {
            ADD(arena, &options.users, *word, value);
            if (!folder && !starts_with_any(*word, "-D -U")) ADD(arena, &options.users_others, *word, value);
        }
        word += value != NULL;
    }
    return options;
}

const DevicePass *device_pass_for(const NvccPasses *passes, const char *target) {
    EACH(pass, passes->devices) {
        if (equal(pass->target, target)) return pass;
    }
    return NULL;
}

static const Stage *first_of_kind(const NvccPasses *passes, StageKind kind) {
    EACH(stage, passes->stages.list) {
        if (stage->kind == kind) return stage;
    }
    return NULL;
}

static const Stage *maker_of(const NvccPasses *passes, const char *file, StageKind kind) {
    EACH(stage, passes->stages.list) {
        if (file && stage->kind == kind && stage->output && equal(stage->output, file)) return stage;
    }
    return NULL;
}

static const char *text_after(Strings words, const char *start) {
    EACH(word, words) {
        if (starts_with(*word, start)) return *word + strlen(start);
    }
    return NULL;
}

static int number_after(Strings words, const char *start) {
    const char *text = text_after(words, start);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static DevicePass *pass_of(Arena *arena, NvccPasses *passes, const Stage *cicc) {
    EACH(pass, passes->devices) {
        if (pass->cicc == cicc) return pass;
    }
    const char *number = cicc ? text_after(cicc->options, "compute_") : NULL;
    const Stage *preprocess = number ? maker_of(passes, cicc->input, STAGE_PREPROCESS) : NULL;
    if (!preprocess) return NULL;
    DevicePass pass = {.target = arena_format(arena, "sm_%s", number),
                       .macros = host_options_of(arena, passes, preprocess).own_macros,
                       .preprocess = preprocess,
                       .cicc = cicc};
    EACH(stage, passes->stages.list) {
        if (stage->kind == STAGE_PTXAS && stage->input && equal(stage->input, cicc->output)) pass.ptxas = stage;
    }
    PUSH(arena, &passes->devices, pass);
    return &passes->devices.items[passes->devices.count - 1];
}

// Follows "--image3=kind=elf,sm=90,file=FILE" back to the pass that makes it. Returns why it can't, or NULL.
static const char *add_image(Arena *arena, NvccPasses *passes, const char *image) {
    const char *number = strstr(image, ",sm="), *file = strstr(image, ",file=");
    if (!number || !file || file < number) return arena_format(arena, "nvcc packs %s", image);
    number += strlen(",sm=");
    const char *target = arena_format(arena, "sm_%.*s", (int)(file - number), number);
    file += strlen(",file=");
    const Stage *ptxas = maker_of(passes, file, STAGE_PTXAS);
    DevicePass *pass = pass_of(arena, passes, maker_of(passes, ptxas ? ptxas->input : file, STAGE_CICC));
    if (!pass) return arena_format(arena, "nvcc packs neither machine code nor PTX for %s", target);
    if (!equal(pass->target, target))
        return arena_format(arena, "nvcc makes %s from the PTX of %s", target, pass->target);
    if (ptxas) pass->ptxas = ptxas;
    *(ptxas ? &pass->wants_cubin : &pass->wants_ptx) = true;
    return NULL;
}

static const char *add_images(Arena *arena, NvccPasses *passes) {
    for (int wants_cubins = 1; wants_cubins >= 0; wants_cubins--) {
        EACH(word, passes->fatbinary->command) {
            if (!starts_with(*word, "--image") || starts_with(*word, "--image3=kind=elf,") != wants_cubins) continue;
            const char *why = add_image(arena, passes, *word);
            if (why) return why;
        }
    }
    return passes->devices.count ? NULL : "nvcc packs no device code";
}

static const char *follow_stages(Arena *arena, NvccPasses *passes) {
    if (!passes->preprocess->output || !path_below(passes->preprocess->output, STAGE_FOLDER))
        return "nvcc is to keep its intermediate files";
    size_t counts[STAGE_OTHER + 1] = {0};
    EACH(stage, passes->stages.list) {
        if (stage->kind == STAGE_OTHER) return arena_format(arena, "nvcc runs %s", stage->command.items[0]);
        counts[stage->kind]++;
    }
    passes->cudafe = first_of_kind(passes, STAGE_CUDAFE);
    passes->fatbinary = first_of_kind(passes, STAGE_FATBINARY);
    if (!passes->major || counts[STAGE_CUDAFE] != 1 || counts[STAGE_FATBINARY] != 1 || counts[STAGE_HOST_COMPILE] != 1)
        return "nvcc's stages are not those of a CUDA object";
    passes->has_private_stubs = strings_contain(passes->cudafe->options, "--static-host-stub");
    passes->has_hidden_stubs = strings_contain(passes->cudafe->options, "--device-hidden-visibility");
    const char *why = add_images(arena, passes);
    bool has_more = counts[STAGE_CICC] != passes->devices.count || counts[STAGE_PREPROCESS] != 1 + counts[STAGE_CICC];
    return why ? why : has_more ? "nvcc has passes whose code it doesn't pack" : NULL;
}

static Key digest_of(Arena *arena, const NvccPasses *passes) {
    KeyBuilder key;
    key_start(&key, "nvcc's options");
    key_add(&key, passes->stages.identity);
    EACH(stage, passes->stages.list) {
        key_add_number(&key, stage->kind);
        if (stage->kind != STAGE_PREPROCESS && stage->kind != STAGE_HOST_COMPILE) {
            key_add_strings(&key, stage->options);
            continue;
        }
        HostOptionsByOrigin options = host_options_of(arena, passes, stage);
        key_add_strings(&key, options.own_macros);
        key_add_strings(&key, options.users_others);
    }
    if (passes->why_unusual) { // its images are not among `devices`
        const Stage *fatbinary = first_of_kind(passes, STAGE_FATBINARY);
        if (fatbinary) key_add_strings(&key, (Strings){fatbinary->command.items + 1, fatbinary->command.count - 1, 0});
    }
    return key_finish(&key);
}

static const Stage *host_preprocessing(const NvccPasses *passes) {
    EACH(stage, passes->stages.list) {
        if (stage->kind == STAGE_PREPROCESS && !text_after(stage->options, "-D__CUDA_ARCH__=")) return stage;
    }
    return first_of_kind(passes, STAGE_PREPROCESS); // under -ptx or -MD, there is only a device's
}

bool ask_for_passes(Task *task, Strings command, NvccPasses *out) {
    Arena *arena = task->arena;
    *out = (NvccPasses){.why_unusual = "kjit can't follow what nvcc --dryrun prints"};
    if (!ask_nvcc(task, command, &out->stages)) return false;
    if (out->stages.answer != NVCC_ANSWERED || !(out->preprocess = host_preprocessing(out))) return true;
    HostOptionsByOrigin options = host_options_of(arena, out, out->preprocess);
    out->host_flags = options.users;
    out->host_macros = options.own_macros;
    out->major = number_after(out->host_macros, "-D__CUDACC_VER_MAJOR__=");
    out->minor = number_after(out->host_macros, "-D__CUDACC_VER_MINOR__=");
    out->why_unusual = follow_stages(arena, out);
    out->digest = digest_of(arena, out);
    return true;
}
