#include "daemon/extension/check/images.h"

#include "daemon/compile/routes/device/fatbin_format.h"
#include "daemon/compile/spec/commands.h"
#include "util/elf.h"

static void read_entries(Arena *arena, const char *at, const char *end, PackedImages *out) {
    for (FatbinEntry entry; (size_t)(end - at) >= sizeof entry; at += entry.header_size + entry.size) {
        memcpy(&entry, at, sizeof entry);
        size_t left = (size_t)(end - at);
        if (entry.header_size < sizeof entry || entry.header_size > left || entry.size > left - entry.header_size)
            return;
        const char *variant = entry.flags & FATBIN_ONE_ARCHITECTURE ? "a" : entry.flags & FATBIN_ONE_FAMILY ? "f" : "";
        if (entry.kind == FATBIN_PTX || entry.kind == FATBIN_CUBIN)
            PUSH(arena, out,
                 (PackedImage){.target = arena_format(arena, "sm_%u%s", entry.architecture, variant),
                               .is_ptx = entry.kind == FATBIN_PTX,
                               .is_compressed = entry.flags & FATBIN_COMPRESSED,
                               .code = {(char *)at + entry.header_size, entry.size}});
    }
}

static void read_fatbins(Arena *arena, Bytes bytes, PackedImages *out) {
    if (!bytes.size) return;
    const uint32_t magic = FATBIN_MAGIC;
    const char *at = bytes.data, *end = at + bytes.size;
    for (FatbinContainer fatbin; (at = memmem(at, (size_t)(end - at), &magic, sizeof magic)); at += fatbin.size) {
        if ((size_t)(end - at) < sizeof fatbin) return;
        memcpy(&fatbin, at, sizeof fatbin);
        at += sizeof fatbin;
        if (fatbin.size > (size_t)(end - at)) return;
        read_entries(arena, at, at + fatbin.size, out);
    }
}

bool read_packed_images(Task *task, const Unit *unit, PackedImages *out) {
    Bytes object;
    ElfFile elf;
    *out = (PackedImages){0};
    if (!map_entry(task, unit->built.object, &object)) return false;
    if (elf_open(&elf, object.data, object.size)) read_fatbins(task->arena, elf_section_named(&elf, ".nv_fatbin"), out);
    EACH(image, unit->built.images) read_fatbins(task->arena, image->code, out);
    return true;
}
