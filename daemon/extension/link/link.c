#include "daemon/extension/link/link.h"

#include "build_id.h"
#include "daemon/build/process.h"
#include "daemon/compile/routes/device/image_table.h"
#include "daemon/compile/routes/helpers.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/extension/link/device_link.h"
#include "util/elf.h"

typedef struct {
    const Extension *extension;
    LIST(CacheEntry *) objects;
    const char *room; // assembly, or NULL
    bool is_quick;    // PyTorch's libraries are not read
    bool has_nvcc_object, tries_gold;
} Link;

static bool make_empty_library(Task *task, void *project, Product *product) {
    const char *folder = scratch_folder(task);
    if (!folder) return false;
    const char *output = arena_format(task->arena, "%s/empty.so", folder);
    Strings command = {0};
    strings_extend(task->arena, &command, ((const Project *)project)->compiler.command);
    ADD(task->arena, &command, "-shared", "-nostdlib", "-x", "assembler", "/dev/null", "-Wl,-z,noexecstack", "-o",
        output);
    LoggedSource logged = logged_source(task, project, NULL);
    return make_output(task, &logged, command, 0, output, product);
}

CacheEntry *empty_library(Task *task, const Project *project) {
    KeyBuilder key;
    key_start(&key, "empty library");
    key_add(&key, project->compiler.identity);
    Step step = {.key = key_finish(&key),
                 .kind = "helper",
                 .name = "empty.so",
                 .make = make_empty_library,
                 .context = (void *)project};
    return step_run(task, &step);
}

static Strings torch_libraries(Arena *arena, const Extension *extension) {
    const char *gpu = !extension->project.with_cuda ? NULL : extension->project.torch.rocm_home ? "hip" : "cuda";
    Strings names = {0};
    ADD(arena, &names, "c10", gpu ? arena_format(arena, "c10_%s", gpu) : NULL);
    ADD(arena, &names, "torch_cpu", gpu ? arena_format(arena, "torch_%s", gpu) : NULL);
    ADD(arena, &names, "torch",
        extension->project.is_standalone || extension->limits_python_api ? NULL : "torch_python");
    return names;
}

// Linking against an empty library of the same name gives the same dependency, without reading its symbols.
static bool add_stand_in(Task *task, const Link *job, const char *folder, const char *file, Strings *command) {
    const CacheEntry *empty = empty_library(task, &job->extension->project);
    ADD(task->arena, command, "-Wl,--no-as-needed", arena_format(task->arena, "-l:%s", file));
    return empty && scratch_link(task, folder, file, empty);
}

static bool add_gpu_runtime(Task *task, const Link *job, const char *folder, Strings *command) {
    Arena *arena = task->arena;
    const Extension *extension = job->extension;
    if (extension->project.torch.rocm_home) {
        EACH(each, extension->project.torch.rocm.library_dirs) ADD(arena, command, arena_format(arena, "-L%s", *each));
        ADD(arena, command, "-lamdhip64");
        return true;
    }
    const char *cudnn =
        client_variable(task, "CUDNN_HOME") ? client_variable(task, "CUDNN_HOME") : client_variable(task, "CUDNN_PATH");
    if (extension->project.cuda_home)
        ADD(arena, command, arena_format(arena, "-L%s/lib64", extension->project.cuda_home),
            arena_format(arena, "-L%s/lib", extension->project.cuda_home));
    if (cudnn) ADD(arena, command, arena_format(arena, "-L%s/lib64", cudnn));
    if (!job->has_nvcc_object && !extension->project.is_standalone && extension->project.toolkit.identity &&
        (job->is_quick || !extension->project.cuda_home))
        return add_stand_in(task, job, folder, arena_format(arena, "libcudart.so.%d", extension->project.toolkit.major),
                            command);
    const char *file =
        arena_format(arena, "libcudart.so.%d", extension->project.toolkit.major); // NVIDIA's wheels have no other
    bool has_file =
        extension->project.cuda_home && is_file(arena_format(arena, "%s/lib/%s", extension->project.cuda_home, file));
    ADD(arena, command, has_file ? arena_format(arena, "-l:%s", file) : "-lcudart");
    return true;
}

static bool add_libraries(Task *task, const Link *job, const char *folder, Strings *command) {
    Arena *arena = task->arena;
    const Extension *extension = job->extension;
    ADD(arena, command, arena_format(arena, "-L%s", folder));
    strings_extend(arena, command, extension->ldflags);
    ADD(arena, command, arena_format(arena, "-L%s/lib", extension->project.torch.root));
    Strings names = torch_libraries(arena, extension);
    EACH(name, names) {
        if (!job->is_quick)
            ADD(arena, command, arena_format(arena, "-l%s", *name));
        else if (!add_stand_in(task, job, folder, arena_format(arena, "lib%s.so", *name), command))
            return false;
    }
    if (extension->project.is_standalone)
        ADD(arena, command, "-Xlinker", "-rpath", "-Xlinker",
            arena_format(arena, "%s/lib", extension->project.torch.root));
    return !extension->project.with_cuda || add_gpu_runtime(task, job, folder, command);
}

// Only the user's own flags can lead it to files that the key doesn't cover. Its account of them would bury an error.
static bool run_linker(Task *task, const Link *job, const char *folder, Strings command, const char *output,
                       Product *product) {
    Arena *arena = task->arena;
    const Extension *extension = job->extension;
    LoggedSource logged = logged_source(task, &extension->project, NULL);
    if (!extension->ldflags.count) return make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product);
    Strings verbose = {0}, own_dirs = {0};
    strings_extend(arena, &verbose, command);
    ADD(arena, &verbose, "-Wl,--verbose");
    double started = note_compiler_start();
    if (!make_output(task, &logged, verbose, SMALL_JOB_MEGABYTES, output, product)) {
        product->is_transient = true;
        return task->failure.status == KJIT_ERROR_COMPILE &&
               make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product);
    }
    ADD(arena, &own_dirs, folder, work_folder(task), extension->project.torch.root);
    record_linker_inputs(task, get_string(product->meta, "log"), own_dirs, started, product);
    json_object_set_new(product->meta, "log", json_string(""));
    return true;
}

// Only the default linker may refuse a link, so this one's messages are dropped. It writes the output's name into the
// library, so that name must not hold the scratch folder's.
static bool try_gold(Task *task, const char *folder, Strings arguments, bool *is_linked) {
    Command command = {.folder = folder, .megabytes = SMALL_JOB_MEGABYTES};
    strings_extend(task->arena, &command.arguments, arguments);
    ADD(task->arena, &command.arguments, "-fuse-ld=gold", "-o", "output");
    task->request->compiles++;
    log_command(task, command.arguments);
    Output printed = {0};
    bool has_run = run_command(task, &command, &printed);
    *is_linked = printed.succeeded;
    return has_run;
}

// nvcc compiles its host code from a file named tmpxft_PID_..., and the symbol table keeps that name.
static const char *place_object(Task *task, const char *folder, const char *name, const CacheEntry *entry) {
    static const char mark[] = "tmpxft_";
    enum { PID_DIGITS = 8 };
    Bytes object;
    ElfFile elf;
    Elf64_Sym first = {0};
    if (!map_entry(task, entry, &object)) return NULL;
    bool has_symbols = elf_open(&elf, object.data, object.size) && elf_symbol_count(&elf) > 1;
    const char *file = has_symbols ? elf_symbol(&elf, 1, &first) : "";
    if (!starts_with(file, mark) || ELF64_ST_TYPE(first.st_info) != STT_FILE ||
        strlen(file) < strlen(mark) + PID_DIGITS)
        return scratch_link(task, folder, name, entry);
    char *copy = arena_copy(task->arena, object.data, object.size);
    memset(copy + (file - object.data) + strlen(mark), '0', PID_DIGITS);
    return scratch_file(task, folder, name, (Bytes){copy, object.size});
}

static bool make_library(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Link *job = context;
    const char *folder = scratch_folder(task);
    if (!folder) return false;
    Strings command = {0};
    strings_extend(arena, &command, job->extension->project.compiler.command);
    EACH(object, job->objects) {
        const char *name =
            arena_format(arena, "%td-%s.o", object - job->objects.items, get_string_or((*object)->meta, "name", ""));
        const char *path = place_object(task, folder, name, *object);
        if (!path) return false;
        ADD(arena, &command, path);
    }
    const char *room = job->room ? scratch_file(task, folder, "room.s", string_bytes(job->room)) : NULL;
    if (job->room && !room) return false;
    ADD(arena, &command, room);
    if (!job->extension->project.is_standalone) ADD(arena, &command, "-shared");
    if (!add_libraries(task, job, folder, &command)) return false;
    bool is_linked = false;
    if (job->tries_gold && !try_gold(task, folder, command, &is_linked)) return false;
    const char *output = arena_format(arena, "%s/output", folder);
    if (is_linked) return map_output(task, output, &product->payload);
    ADD(arena, &command, "-o", output);
    return run_linker(task, job, folder, command, output, product);
}

static bool add_objects(Task *task, Units units, Link *job) {
    bool needs_helper[HELPER_COUNT] = {false};
    EACH(unit, units) {
        PUSH(task->arena, &job->objects, unit->built.object);
        for (int helper = 0; helper < HELPER_COUNT; helper++) needs_helper[helper] |= unit->built.needs_helper[helper];
        job->is_quick &= unit->route != ROUTE_EXACT;
        job->has_nvcc_object |= unit->built.is_nvccs;
    }
    for (int helper = 0; helper < HELPER_COUNT; helper++) {
        CacheEntry *entry = needs_helper[helper] ? build_helper(task, &job->extension->project, helper) : NULL;
        if (needs_helper[helper] && !entry) return false;
        if (entry) PUSH(task->arena, &job->objects, entry);
    }
    return true;
}

// GNU ld reads these, and gold doesn't.
static const char *const LINKER_VARIABLES[] = {"LD_RUN_PATH", "LDEMULATION", "GNUTARGET"};

void key_add_linker_variables(Task *task, KeyBuilder *key, const Extension *extension) {
    key_add(key, extension->ldflags.count ? client_variable(task, "LIBRARY_PATH") : NULL);
    for (size_t i = 0; i < COUNT(LINKER_VARIABLES); i++) key_add(key, client_variable(task, LINKER_VARIABLES[i]));
}

static bool is_systems(const char *program) { return program && starts_with(program, "/usr/bin/"); }

// gold links in under half of GNU ld's time, but has other folders, flags and variables. So it stands in only for the
// system's own GNU ld, and only when the link has nothing but kjit's objects and kjit's flags.
static bool gold_can_stand_in(Task *task, const Link *job) {
    const Strings *compiler = &job->extension->project.compiler.command;
    if (!job->is_quick || job->extension->ldflags.count || compiler->count > 1 || !is_systems(compiler->items[0]) ||
        client_variable(task, "COMPILER_PATH") || client_variable(task, "GCC_EXEC_PREFIX"))
        return false;
    for (size_t i = 0; i < COUNT(LINKER_VARIABLES); i++)
        if (client_variable(task, LINKER_VARIABLES[i])) return false;
    const char *linker = find_program(task, "ld"), *real = linker ? real_path(task->arena, linker) : NULL;
    return is_systems(real) && ends_with(real, "ld.bfd") && is_systems(find_program(task, "ld.gold"));
}

bool link_library(Task *task, const Extension *extension, Units units, Product *product) {
    Bytes *library = &product->payload;
    ImageTable table = build_image_table(task->arena, units.items, units.count, extension->project.is_portable);
    Link job = {.extension = extension, .room = table.room, .is_quick = !extension->project.is_standalone};
    EACH(flag, extension->ldflags) job.is_quick &= starts_with_any(*flag, "-l -L -Wl,-rpath -fopenmp -pthread -g");
    CacheEntry *linked_device_code;
    if (!add_objects(task, units, &job) || !link_device_code(task, extension, units, &linked_device_code)) return false;
    if (linked_device_code) PUSH(task->arena, &job.objects, linked_device_code);
    job.tries_gold = gold_can_stand_in(task, &job);
    KeyBuilder key;
    key_start(&key, "link " KJIT_EXTENSION_RECIPE_ID);
    key_add_headers(&key, &extension->project, &extension->project.compiler, extension->ldflags);
    key_add_flag_files(task, &key, extension->ldflags);
    key_add_strings(&key, torch_libraries(task->arena, extension));
    key_add(&key, extension->project.is_standalone ? extension->project.torch.root : NULL);
    key_add(&key, job.room);
    key_add_linker_variables(task, &key, extension);
    key_add_number(&key, job.tries_gold);
    EACH(object, job.objects) {
        Bytes contents = {"", 0}; // a transient object's key doesn't vouch for it
        if (is_transient(*object) && !map_entry(task, *object, &contents)) return false;
        key_add_bytes(&key, contents.data, contents.size);
        key_add(&key, (*object)->key.hex);
    }
    Step step = {.key = key_finish(&key),
                 .kind = "link",
                 .name = extension->project.name,
                 .make = make_library,
                 .context = &job};
    const CacheEntry *entry = step_run(task, &step);
    if (!entry || !entry_payload(task, entry, library)) return false;
    return write_image_table(&table, *library) ||
           task_fail(task, KJIT_ERROR_COMPILE, "the linker left out the room for device code");
}
