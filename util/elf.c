#include "util/elf.h"

#include <string.h>
#include <unistd.h>

static bool within(const ElfFile *elf, uint64_t offset, uint64_t size) {
    return offset <= elf->size && size <= elf->size - offset;
}

static Elf64_Shdr section_at(const ElfFile *elf, size_t index) {
    Elf64_Shdr section;
    memcpy(&section, elf->image + elf->header.e_shoff + index * sizeof section, sizeof section);
    return section;
}

bool elf_open(ElfFile *elf, const void *image, size_t size) {
    *elf = (ElfFile){.image = image, .size = size};
    if (size < sizeof elf->header) return false;
    memcpy(&elf->header, image, sizeof elf->header);
    const Elf64_Ehdr *header = &elf->header;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        !within(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)) ||
        !within(elf, header->e_shoff, sizeof(Elf64_Shdr)))
        return false;
    size_t count = header->e_shnum ? header->e_shnum : section_at(elf, 0).sh_size; // large counts overflow e_shnum
    if (count > size || !within(elf, header->e_shoff, count * sizeof(Elf64_Shdr))) return false;
    elf->section_count = count;

    for (size_t i = 1; i < count; i++) {
        Elf64_Shdr section = section_at(elf, i);
        bool may_be_empty = section.sh_type == SHT_NOBITS || section.sh_type >= SHT_LOPROC;
        if (!may_be_empty && !within(elf, section.sh_offset, section.sh_size)) return false;
        if (section.sh_type != SHT_SYMTAB) continue;
        if (section.sh_link >= count) return false;
        Elf64_Shdr names = section_at(elf, section.sh_link);
        if (!names.sh_size || !within(elf, names.sh_offset, names.sh_size) ||
            elf->image[names.sh_offset + names.sh_size - 1] != '\0')
            return false;
        elf->symbols = section;
        elf->names = names;
    }
    return true;
}

Bytes elf_section(const ElfFile *elf, size_t index, Elf64_Shdr *header) {
    *header = index < elf->section_count ? section_at(elf, index) : (Elf64_Shdr){0};
    if (header->sh_type == SHT_NOBITS || !within(elf, header->sh_offset, header->sh_size)) return (Bytes){0};
    return (Bytes){(char *)elf->image + header->sh_offset, header->sh_size};
}

const char *elf_string(const ElfFile *elf, size_t section, size_t offset) {
    Elf64_Shdr header;
    Bytes strings = elf_section(elf, section, &header);
    return offset < strings.size && !strings.data[strings.size - 1] ? strings.data + offset : "";
}

Bytes elf_section_named(const ElfFile *elf, const char *name) {
    for (size_t i = 1; i < elf->section_count; i++) {
        Elf64_Shdr header;
        Bytes contents = elf_section(elf, i, &header);
        if (strcmp(elf_string(elf, elf->header.e_shstrndx, header.sh_name), name) == 0) return contents;
    }
    return (Bytes){0};
}

size_t elf_symbol_count(const ElfFile *elf) { return elf->symbols.sh_size / sizeof(Elf64_Sym); }

const char *elf_symbol(const ElfFile *elf, size_t index, Elf64_Sym *symbol) {
    memcpy(symbol, elf->image + elf->symbols.sh_offset + index * sizeof *symbol, sizeof *symbol);
    return symbol->st_name < elf->names.sh_size ? elf->image + elf->names.sh_offset + symbol->st_name : "";
}

bool is_elf_file(const char *path) {
    Slice file;
    char start[SELFMAG];
    if (!open_slice(path, &file)) return false;
    bool is_elf = read_at(file.fd, start, sizeof start, 0) && !memcmp(start, ELFMAG, SELFMAG);
    close(file.fd);
    return is_elf;
}
