#include "daemon/compile/routes/device/fatbin.h"

#include "daemon/compile/spec/commands.h"

typedef struct {
    const Project *project;
    const DeviceModule *modules;
} Packing;

// nvcc's own say how to compress, and what the driver is to tell its ptxas when it compiles the PTX.
static Strings packing_options(Arena *arena, const Project *project) {
    const Stage *stage = project->nvcc_passes.fatbinary;
    return stage ? stage->options : strings_split(arena, "-64", ' ');
}

static bool add_member(Task *task, const char *folder, const char *kind, const char *target, Bytes code,
                       Strings *command) {
    const char *path = scratch_file(task, folder, arena_format(task->arena, "%s.%s", target, kind), code);
    if (path)
        ADD(task->arena, command,
            arena_format(task->arena, "--image3=kind=%s,sm=%s,file=%s", kind, target + strlen("sm_"), path));
    return path;
}

static bool make_fatbin(Task *task, void *context, Product *product) {
    const Packing *job = context;
    const char *folder = scratch_folder(task);
    if (!folder) return false;
    const char *output = arena_format(task->arena, "%s/image.fatbin", folder);
    Strings command = {0};
    ADD(task->arena, &command, job->project->fatbinary, arena_format(task->arena, "--create=%s", output));
    strings_extend(task->arena, &command, packing_options(task->arena, job->project));
    EACH(architecture, job->project->architectures.list) {
        const DeviceModule *module = &job->modules[architecture - job->project->architectures.list.items];
        if ((architecture->wants_cubin &&
             !add_member(task, folder, "elf", architecture->target, module->cubin, &command)) ||
            (architecture->wants_ptx && !add_member(task, folder, "ptx", architecture->target, module->ptx, &command)))
            return false;
    }
    LoggedSource logged = logged_source(task, job->project, NULL);
    return make_output(task, &logged, command, 0, output, product);
}

bool pack_image(Task *task, const Project *project, const DeviceModule *modules, Bytes *out) {
    const Architecture *first = project->architectures.list.items;
    size_t count = project->architectures.list.count;
    if (count == 1 && first->wants_cubin != first->wants_ptx && !project->is_portable &&
        (first->wants_cubin || !project->fatbinary)) {
        Bytes ptx = modules->ptx;
        *out = first->wants_ptx ? (Bytes){arena_copy(task->arena, ptx.data, ptx.size), ptx.size + 1} : modules->cubin;
        return true;
    }
    KeyBuilder key;
    key_start(&key, "fatbin");
    key_add(&key, project->nvcc_passes.stages.identity);
    key_add_strings(&key, packing_options(task->arena, project));
    for (size_t i = 0; i < count; i++) {
        key_add(&key, modules[i].entry->key.hex);
        key_add_number(&key, 2 * first[i].wants_cubin + first[i].wants_ptx);
    }
    Packing job = {.project = project, .modules = modules};
    Step step = {
        .key = key_finish(&key), .kind = "fatbin", .name = project->name, .make = make_fatbin, .context = &job};
    const CacheEntry *entry = step_run(task, &step);
    return entry && map_entry(task, entry, out);
}
