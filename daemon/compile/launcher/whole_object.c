// `load` links each helper once, and one table of device code for all files. Here each object has its own: the table's
// symbols are local, and the helpers' are weak, so that the copies in two objects merge as inline functions do.
#include "daemon/compile/launcher/whole_object.h"

#include "daemon/build/process.h"
#include "daemon/compile/compilation.h"
#include "daemon/compile/routes/device/image_table.h"
#include "daemon/compile/routes/helpers.h"
#include "daemon/compile/spec/commands.h"
#include "util/elf.h"

static bool open_entry(Task *task, const CacheEntry *entry, ElfFile *elf) {
    Bytes object;
    return map_entry(task, entry, &object) &&
           (elf_open(elf, object.data, object.size) || decline(task, "the compiler's output is not an ELF object"));
}

static bool reads(Strings files, const char *ending) {
    EACH(file, files) {
        if (ends_with(*file, ending)) return true;
    }
    return false;
}

// The real bindings and the modules helper can convert any of PyTorch's types, and so need Python and libtorch_python.
// A project need link neither unless its own code does.
static bool check_libraries(Task *task, const Unit *unit, Strings files) {
    ElfFile elf;
    if (!open_entry(task, unit->built.object, &elf)) return false;
    bool needs_python = false, binds_tensor = false;
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&elf, i, &symbol);
        needs_python |= symbol.st_shndx == SHN_UNDEF && (starts_with_any(name, "Py _Py") || strstr(name, "pybind11"));
        binds_tensor |= starts_with(name, "_ZN4kjit4thin8TypeList") && strstr(name, "2at6Tensor");
    }
    if (needs_python && !reads(files, "/Python.h")) return decline(task, "it includes no header of Python's");
    return !unit->built.needs_helper[HELPER_MODULES] || binds_tensor || decline(task, "its module takes no tensor");
}

static bool add_helper(Task *task, const Unit *unit, Helper helper, const char *folder, Strings *link, Strings *edit) {
    const CacheEntry *entry = build_helper(task, unit->project, helper);
    const char *path =
        entry ? scratch_link(task, folder, arena_format(task->arena, "helper-%d.o", helper), entry) : NULL;
    ElfFile elf;
    if (!path || !open_entry(task, entry, &elf)) return false;
    ADD(task->arena, link, path);
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&elf, i, &symbol);
        if (ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && symbol.st_shndx != SHN_UNDEF)
            ADD(task->arena, edit, "--weaken-symbol", name);
    }
    return true;
}

static bool merge(Task *task, const Unit *unit, const ImageTable *table, Bytes *out) {
    Arena *arena = task->arena;
    const char *folder = scratch_folder(task), *own = scratch_link(task, folder, "own.o", unit->built.object);
    const char *objcopy = find_program(task, "objcopy");
    if (!own || !objcopy) return own && decline(task, "there is no objcopy");
    const char *merged = arena_format(arena, "%s/merged.o", folder), *whole = arena_format(arena, "%s/whole.o", folder);
    Strings link = {0}, edit = {0};
    strings_extend(arena, &link, unit->project->compiler.command);
    ADD(arena, &link, "-r", "-nostdlib", "-o", merged, own);
    ADD(arena, &edit, objcopy, merged, whole, "--localize-symbol=kjit_image_table", "--localize-symbol=kjit_images");
    for (int helper = 0; helper < HELPER_COUNT; helper++)
        if (unit->built.needs_helper[helper] && !add_helper(task, unit, helper, folder, &link, &edit)) return false;
    const char *room = table->room ? scratch_file(task, folder, "room.s", string_bytes(table->room)) : NULL;
    ADD(arena, &link, room);
    if ((table->room && !room) || !make_bytes(task, unit->project, link, merged, out) ||
        !make_bytes(task, unit->project, edit, whole, out))
        return false;
    out->data = arena_copy(arena, out->data, out->size);
    return write_image_table(table, *out) || decline(task, "the linker left out the room for device code");
}

bool make_whole_object(Task *task, const Unit *unit, Strings files, Bytes *out) {
    if (!check_libraries(task, unit, files)) return false;
    ImageTable table = build_image_table(task->arena, unit, 1, true);
    bool has_parts = table.room;
    for (int helper = 0; helper < HELPER_COUNT; helper++) has_parts |= unit->built.needs_helper[helper];
    if (has_parts) return merge(task, unit, &table, out);
    if (!map_entry(task, unit->built.object, out)) return false;
    const json_t *kept_ptx = json_array_get(json_object_get(unit->built.object->meta, "device_code"), 0);
    if (kept_ptx) out->size = (size_t)get_integer(kept_ptx, "ptx_offset");
    return true;
}
