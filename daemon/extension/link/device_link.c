#include "daemon/extension/link/device_link.h"

#include "build_id.h"
#include "daemon/build/process.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/extension/loader/architectures.h"
#include "daemon/extension/loader/commands.h"
#include "util/elf.h"

typedef struct {
    const Extension *extension;
    LIST(CacheEntry *) objects;
    Strings flags;
} DeviceLink;

static bool make_linked(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const DeviceLink *link = context;
    const char *folder = scratch_folder(task);
    Strings command = device_compiler_words(task, link->extension);
    const char *program = find_program(task, command.items[0]);
    if (!folder || !program)
        return folder && task_fail(task, KJIT_ERROR_REQUEST, "a device link needs %s", command.items[0]);
    command.items[0] = program;
    EACH(object, link->objects) {
        const char *path =
            scratch_link(task, folder, arena_format(arena, "%td.o", object - link->objects.items), *object);
        if (!path) return false;
        ADD(arena, &command, path);
    }
    const char *output = arena_format(arena, "%s/linked.o", folder);
    strings_extend(arena, &command, link->flags);
    ADD(arena, &command, "-o", output);
    LoggedSource logged = logged_source(task, &link->extension->project, NULL);
    return make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product);
}

static Strings flags_for(Task *task, const Extension *extension) {
    Arena *arena = task->arena;
    Strings flags = ccbin_flags(task);
    ADD(arena, &flags, "-Xcompiler", "-fPIC", strings_contain(extension->dlink_flags, "-dlink") ? NULL : "-dlink");
    strings_extend(arena, &flags, extension->dlink_flags);
    bool names_targets = false;
    EACH(flag, flags) names_targets |= starts_with_any(*flag, "-arch -gencode --gpu-architecture --generate-code");
    if (!names_targets) strings_extend(arena, &flags, gencode_flags(arena, &extension->project));
    return flags;
}

bool link_device_code(Task *task, const Extension *extension, Units units, CacheEntry **out) {
    DeviceLink link = {extension};
    KeyBuilder key;
    key_start(&key, "device link " KJIT_EXTENSION_RECIPE_ID);
    *out = NULL;
    EACH(unit, units) {
        Bytes object;
        ElfFile elf;
        if (!unit->built.is_nvccs) continue;
        if (!map_entry(task, unit->built.object, &object)) return false;
        if (!elf_open(&elf, object.data, object.size) || !elf_section_named(&elf, "__nv_relfatbin").size) continue;
        PUSH(task->arena, &link.objects, unit->built.object);
        key_add_bytes(&key, object.data, object.size);
    }
    if (!link.objects.count) return true;
    if (extension->project.is_strict && !extension->dlink_flags.count)
        return task_fail(task, KJIT_ERROR_COMPILE,
                         "-rdc=true needs a device link, which PyTorch's load() does not run");
    link.flags = flags_for(task, extension);
    key_add(&key, extension->project.device_identity.hex);
    key_add_strings(&key, link.flags);
    key_add_flag_files(task, &key, link.flags);
    Step step = {.key = key_finish(&key), .kind = "object", .name = "dlink", .make = make_linked, .context = &link};
    return (*out = step_run(task, &step));
}
