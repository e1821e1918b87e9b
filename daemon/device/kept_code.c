#include "daemon/device/kept_code.h"

#include "daemon/toolchain/glob.h"

static const char ARCH[] = "-arch=", PTX_TARGET[] = "\n.target ";

static json_t *add_part(Product *product, const char *target, size_t ptx_bytes) {
    if (!json_object_get(product->meta, "device_code")) json_object_set_new(product->meta, "device_code", json_array());
    json_t *part =
        allocated(json_pack("{s:s,s:I,s:I}", "target", target, "ptx_offset",
                            (json_int_t)(product->payload.size - ptx_bytes), "ptx_bytes", (json_int_t)ptx_bytes));
    json_array_append_new(json_object_get(product->meta, "device_code"), part);
    return part;
}

void note_nvrtc_code(Product *product, const char *target, size_t ptx_bytes, const char *report) {
    add_part(product, target, ptx_bytes);
    json_object_set_new(product->meta, "report", json_lossy_string(report, strlen(report)));
}

void note_nvcc_code(Product *product, const char *target, size_t ptx_bytes, const Stage *ptxas) {
    json_t *options = json_array();
    for (size_t i = 0; ptxas && i < ptxas->options.count; i++)
        if (!starts_with(ptxas->options.items[i], ARCH))
            json_array_append_new(options, json_string(ptxas->options.items[i]));
    json_object_set_new(add_part(product, target, ptx_bytes), "ptxas_options", options);
}

static const char *target_of_stage(const Stage *stage) {
    EACH(option, stage->options) {
        if (starts_with(*option, ARCH)) return *option + strlen(ARCH);
    }
    return "";
}

// With several virtual architectures, the files' names end in ".compute_90.ptx" and the like.
static void note_file(Arena *arena, const NvccStages *stages, const char *ptx, bool is_only, Product *product) {
    const char *directive = strstr(ptx, PTX_TARGET);
    if (!directive) return;
    directive += strlen(PTX_TARGET);
    const char *target = arena_copy(arena, directive, strcspn(directive, ", \n"));
    const char *ending = arena_format(arena, ".%s.ptx", replace_all(arena, target, "sm_", "compute_"));
    bool is_assembled = false;
    EACH(stage, stages->list) {
        if (stage->kind != STAGE_PTXAS || !stage->input || !stage->output ||
            !(is_only || ends_with(stage->input, ending)))
            continue;
        note_nvcc_code(product, target_of_stage(stage), strlen(ptx), stage);
        is_assembled = true;
    }
    if (!is_assembled) note_nvcc_code(product, target, strlen(ptx), NULL);
}

bool keep_ptx_files(Task *task, const NvccStages *stages, const char *folder, Product *product) {
    Strings paths = glob_below(task->arena, folder, "*.ptx");
    size_t passes = 0;
    EACH(stage, stages->list) passes += stage->kind == STAGE_CICC;
    Text payload = text_new(task->arena);
    text_add_bytes(&payload, product->payload.data, product->payload.size);
    EACH(path, paths) {
        Bytes ptx;
        if (!map_output(task, *path, &ptx)) return false;
        size_t start = payload.size;
        text_add_bytes(&payload, ptx.data, strnlen(ptx.data, ptx.size));
        product->payload = text_bytes(&payload);
        note_file(task->arena, stages, payload.data + start, passes == 1, product);
    }
    return true;
}
