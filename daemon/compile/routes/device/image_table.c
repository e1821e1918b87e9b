#include "daemon/compile/routes/device/image_table.h"

#include <elf.h>
#include <stdlib.h>

#include "daemon/compile/routes/device/fatbin_format.h"
#include "kernels/include/extension/kjit/images.h"

// The linked library is searched for these, as its symbols may have been stripped.
static const char TABLE_MARK[] = "kjit: room for the image table.", IMAGES_MARK[] = "kjit: room for the device code.";

static void pad(Text *text, size_t alignment) {
    while (text->size % alignment) text_add_bytes(text, "", 1);
}

static bool is_cubin(Bytes code) { return code.size > SELFMAG && !memcmp(code.data, ELFMAG, SELFMAG); }

static bool is_fatbin(Bytes code) {
    return code.size > sizeof(FatbinContainer) && !memcmp(code.data, &(uint32_t){FATBIN_MAGIC}, sizeof(uint32_t));
}

// cuobjdump reads only fat binaries, and running fatbinary would slow every edit. The runtime never sees these
// headers: it is given the cubin that follows them.
static void add_fatbin_headers(Text *images, const char *target, size_t cubin_size) {
    enum { ENTRY_BYTES = 64 };
    char *variant;
    FatbinEntry entry = {.kind = FATBIN_CUBIN,
                         .version = 0x101,
                         .header_size = ENTRY_BYTES,
                         .size = (cubin_size + 7) / 8 * 8,
                         .code_major = 1,
                         .code_minor = 8,
                         .architecture = (uint32_t)strtoul(target + strlen("sm_"), &variant, 10),
                         .flags = FATBIN_64_BIT | FATBIN_LINUX};
    entry.flags |= *variant == 'a' ? FATBIN_ONE_ARCHITECTURE : *variant == 'f' ? FATBIN_ONE_FAMILY : 0;
    FatbinContainer container = {
        .magic = FATBIN_MAGIC, .version = 1, .header_size = sizeof container, .size = ENTRY_BYTES + entry.size};
    text_add_bytes(images, (const char *)&container, sizeof container);
    text_add_bytes(images, (const char *)&entry, sizeof entry);
    text_add_bytes(images, (const char[ENTRY_BYTES]){0}, ENTRY_BYTES - sizeof entry);
}

static void add_module(ImageTable *out, const Unit *unit, const Image *image) {
    Arena *arena = out->table.arena;
    if (is_cubin(image->code)) // there is then one architecture
        add_fatbin_headers(&out->images, unit->project->architectures.list.items->target, image->code.size);
    KjitModule module = {.image_offset = out->images.size, .symbol_count = image->host_names.count};
    if (image->is_recipe) module.recipe_size = image->code.size;
    memcpy(module.unit, unit->built.id.hex, sizeof module.unit);
    EACH(other, unit->built.images) module.unit_symbol_count += other->host_names.count;
    text_add_bytes(&out->images, image->code.data, image->code.size);
    pad(&out->images, 8);

    size_t names_offset = sizeof module + module.symbol_count * sizeof(KjitSymbol);
    Text symbols = text_new(arena), names = text_new(arena);
    for (size_t i = 0; i < module.symbol_count; i++) {
        KjitSymbol symbol = {kjit_name_hash(image->host_names.items[i]), names_offset + names.size};
        text_add_bytes(&symbols, (const char *)&symbol, sizeof symbol);
        text_add_bytes(&names, image->device_names.items[i], strlen(image->device_names.items[i]) + 1);
    }
    pad(&names, 8);
    module.size = names_offset + names.size;
    text_add_bytes(&out->table, (const char *)&module, sizeof module);
    text_add_bytes(&out->table, symbols.data, symbols.size);
    text_add_bytes(&out->table, names.data, names.size);
}

static void reserve(Text *assembly, const char *section, const char *symbol, const char *mark, size_t needed,
                    size_t least) {
    size_t size = least ? least : needed;
    while (size < needed) size *= 2;
    text_format(assembly, ".section %s,\"a\"\n.balign 64\n.globl %s\n.hidden %s\n%s:\n.asciz \"%s\"\n.zero %zu\n",
                section, symbol, symbol, symbol, mark, size > sizeof TABLE_MARK ? size - sizeof TABLE_MARK : 0);
}

ImageTable build_image_table(Arena *arena, const Unit *units, size_t count, bool fits_exactly) {
    ImageTable out = {text_new(arena), text_new(arena), NULL};
    bool is_needed = false, has_only_fatbins = true; // cuobjdump stops at anything else in .nv_fatbin, but for zeros
    for (const Unit *unit = units; unit < units + count; unit++) {
        is_needed |= unit->built.has_stubs;
        EACH(image, unit->built.images) {
            add_module(&out, unit, image);
            has_only_fatbins &= is_cubin(image->code) || is_fatbin(image->code);
        }
    }
    if (!is_needed) return out;
    text_add_bytes(&out.table, (const char *)&(KjitModule){0}, sizeof(KjitModule));
    Text assembly = text_new(arena);
    reserve(&assembly, ".kjit_image_table", "kjit_image_table", TABLE_MARK, out.table.size,
            fits_exactly ? 0 : 16 << 10);
    reserve(&assembly, has_only_fatbins && out.images.size ? ".nv_fatbin" : ".kjit_images", "kjit_images", IMAGES_MARK,
            out.images.size, fits_exactly ? 0 : 256 << 10);
    text_add(&assembly, ".section .note.GNU-stack,\"\",%progbits\n");
    out.room = assembly.data;
    return out;
}

bool write_image_table(const ImageTable *table, Bytes library) {
    if (!table->room) return true;
    char *table_room = memmem(library.data, library.size, TABLE_MARK, sizeof TABLE_MARK);
    char *images_room = memmem(library.data, library.size, IMAGES_MARK, sizeof IMAGES_MARK),
         *end = library.data + library.size;
    if (!table_room || !images_room || table->table.size > (size_t)(end - table_room) ||
        table->images.size > (size_t)(end - images_room))
        return false;
    memcpy(table_room, table->table.data, table->table.size);
    memcpy(images_room, table->images.data, table->images.size);
    return true;
}
