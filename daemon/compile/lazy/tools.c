#include "daemon/compile/lazy/tools.h"

#include "daemon/build/fingerprint.h"
#include "daemon/toolchain/cuda_toolkit.h"
#include "daemon/toolchain/shell_words.h"

// Recipes hold this, so it must stay the same for the same files.
static Key identity_of(const Tools *tools) {
    KeyBuilder key;
    key_start(&key, "tools of a recipe");
    for (int tool = 0; tool < TOOL_COUNT; tool++) key_add_fingerprint(&key, tools->paths[tool]);
    return key_finish(&key);
}

static const char *version_part(const Stage *stage, const char *macro) {
    const char *value = value_in_command(stage, macro);
    return value ? value : "?";
}

bool tools_of_passes(Task *task, const FilePasses *passes, Tools *out) {
    Arena *arena = task->arena;
    const NvccStages *stages = &passes->compilation->stages;
    const char *libdevice = variable_among(stages->variables, "NVVMIR_LIBRARY_DIR"),
               *nvcc = real_path(arena, arena_format(arena, "%s/nvcc", stages->folder));
    const Stage *first = stages->list.items;
    if (!libdevice || !nvcc) return false;
    *out = (Tools){.version = arena_format(arena, "%s.%s.%s", version_part(first, "-D__CUDACC_VER_MAJOR__"),
                                           version_part(first, "-D__CUDACC_VER_MINOR__"),
                                           version_part(first, "-D__CUDACC_VER_BUILD__")),
                   .root = folder_of(arena, folder_of(arena, nvcc)),
                   .paths[TOOL_LIBDEVICE] = arena_format(arena, "%s/libdevice.10.bc", libdevice)};
    EACH(stage, stages->list) {
        if (stage->kind == STAGE_CICC) out->paths[TOOL_CICC] = stage_program(task, stages, stage);
        if (stage->kind == STAGE_PTXAS) out->paths[TOOL_PTXAS] = stage_program(task, stages, stage);
        if (stage->kind == STAGE_FATBINARY) out->paths[TOOL_FATBINARY] = stage_program(task, stages, stage);
    }
    if (!out->paths[TOOL_PTXAS]) out->paths[TOOL_PTXAS] = arena_format(arena, "%s/ptxas", stages->folder);
    for (int tool = 0; tool < TOOL_COUNT; tool++)
        if (!out->paths[tool] || !(out->paths[tool] = real_path(arena, out->paths[tool]))) return false;
    out->identity = identity_of(out);
    return true;
}

bool find_tools_again(Task *task, const Tools *recorded, Tools *out) {
    Arena *arena = task->arena;
    Strings roots = {0};
    ADD(arena, &roots, recorded->root);
    strings_extend(arena, &roots, cuda_toolkit_roots(task));
    EACH(root, roots) {
        *out = *recorded;
        for (int tool = 0; tool < TOOL_COUNT; tool++) {
            const char *below = path_below(recorded->paths[tool], recorded->root);
            if (below) out->paths[tool] = absolute_path(arena, *root, below);
        }
        if (equal(identity_of(out).hex, recorded->identity.hex)) return true;
    }
    return task_fail(task, KJIT_ERROR_NOT_FOUND,
                     "it was built lazily with CUDA %s, which is no longer in %s: install that CUDA toolkit, and set "
                     "CUDA_HOME if it is elsewhere; or build again",
                     recorded->version, recorded->root);
}
