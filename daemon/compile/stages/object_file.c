#include "daemon/compile/stages/object_file.h"

#include "util/elf.h"

enum { ALIGNMENT = 64 }; // no table in a file needs more

static Bytes replace_section(Arena *arena, const ElfFile *elf, size_t index, Bytes contents) {
    Elf64_Shdr replaced;
    if (!elf_section(elf, index, &replaced).size) return (Bytes){0};
    size_t old_end = replaced.sh_offset + replaced.sh_size, new_end = replaced.sh_offset + contents.size;
    new_end += (old_end - new_end) % ALIGNMENT;
    size_t size = new_end + (elf->size - old_end);
    char *out = arena_alloc(arena, size);
    memcpy(mempcpy(out, elf->image, replaced.sh_offset), contents.data, contents.size);
    memcpy(out + new_end, elf->image + old_end, elf->size - old_end);

    Elf64_Ehdr header = elf->header;
    if (header.e_shoff >= old_end) header.e_shoff += new_end - old_end;
    memcpy(out, &header, sizeof header);
    for (size_t i = 1; i < elf->section_count; i++) {
        Elf64_Shdr section;
        elf_section(elf, i, &section);
        if (i == index) section.sh_size = contents.size;
        if (section.sh_offset >= old_end) section.sh_offset += new_end - old_end;
        memcpy(out + header.e_shoff + i * sizeof section, &section, sizeof section);
    }
    return (Bytes){out, size};
}

Bytes with_section(Arena *arena, Bytes object, const char *name, Bytes contents) {
    ElfFile elf;
    if (!elf_open(&elf, object.data, object.size) || elf.header.e_type != ET_REL) return (Bytes){0};
    const char *wanted = elf_section_named(&elf, name).data;
    for (size_t i = 1; wanted && i < elf.section_count; i++) {
        Elf64_Shdr section;
        Bytes old = elf_section(&elf, i, &section);
        if (old.data == wanted && old.size) return replace_section(arena, &elf, i, contents);
    }
    return (Bytes){0};
}

Bytes with_renamed_calls(Arena *arena, Bytes object, const char *names, const char *prefix) {
    char *copy = arena_copy(arena, object.data, object.size);
    ElfFile elf;
    if (!elf_open(&elf, copy, object.size) || elf.header.e_type != ET_REL) return (Bytes){0};
    Text strings = text_new(arena);
    text_add_bytes(&strings, copy + elf.names.sh_offset, elf.names.sh_size);
    for (size_t i = 0; i < elf_symbol_count(&elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(&elf, i, &symbol);
        if (symbol.st_shndx != SHN_UNDEF || !*name || !one_of(name, names)) continue;
        symbol.st_name = (Elf64_Word)strings.size;
        text_add(&strings, prefix);
        text_add_bytes(&strings, name, strlen(name) + 1);
        memcpy(copy + elf.symbols.sh_offset + i * sizeof symbol, &symbol, sizeof symbol);
    }
    return replace_section(arena, &elf, elf.symbols.sh_link, text_bytes(&strings));
}
