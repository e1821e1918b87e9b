// Bounds-checked reading of 64-bit ELF images: cubins, objects and shared libraries.
#pragma once

#include <elf.h>

#include "util/files.h"

typedef struct {
    const char *image;
    size_t size;
    Elf64_Ehdr header;
    size_t section_count;
    Elf64_Shdr symbols, names;
} ElfFile;

// False unless the header's tables and every section lie within `size` bytes.
bool elf_open(ElfFile *elf, const void *image, size_t size);

// A section's contents, which point into the image. Empty when there is no such section.
Bytes elf_section(const ElfFile *elf, size_t index, Elf64_Shdr *header);
Bytes elf_section_named(const ElfFile *elf, const char *name);

// The string at an offset into a section of strings, or "".
const char *elf_string(const ElfFile *elf, size_t section, size_t offset);

size_t elf_symbol_count(const ElfFile *elf);

// Returns the symbol's name, which points into the image.
const char *elf_symbol(const ElfFile *elf, size_t index, Elf64_Sym *symbol);

// As against a script, say.
bool is_elf_file(const char *path);
