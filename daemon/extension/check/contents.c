#include "daemon/extension/check/contents.h"

#include <stdlib.h>

#include "daemon/extension/spec/commands.h"
#include "daemon/syntax/symbols.h"
#include "util/elf.h"

enum { MACHINE_CUDA = 190, STO_CUDA_ENTRY = 0x10, ABI_WITH_TARGET_IN_SECOND_BYTE = 8 };

const Symbol *find_symbol(const Symbols *symbols, const char *name) {
    size_t place = (size_t)table_get(&symbols->places, name);
    return place ? &symbols->list.items[place - 1] : NULL;
}

static void add_symbol(Arena *arena, Symbols *symbols, Symbol symbol) {
    if (find_symbol(symbols, symbol.name)) return;
    PUSH(arena, &symbols->list, symbol);
    table_put(arena, &symbols->places, symbol.name, strlen(symbol.name), (void *)symbols->list.count);
}

static Bytes bytes_of(const ElfFile *elf, const Elf64_Sym *symbol) {
    Elf64_Shdr header;
    Bytes section = symbol->st_shndx < SHN_LORESERVE ? elf_section(elf, symbol->st_shndx, &header) : (Bytes){0};
    if (!section.size || header.sh_type == SHT_NOBITS || symbol->st_value > section.size ||
        symbol->st_size > section.size - symbol->st_value)
        return (Bytes){0};
    Bytes bytes = {section.data + symbol->st_value, symbol->st_size};
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i]) return bytes;
    return (Bytes){0};
}

static void read_cubin(Arena *arena, const ElfFile *cubin, Contents *out) {
    for (size_t i = 0; i < elf_symbol_count(cubin); i++) {
        Elf64_Sym symbol;
        const char *name = demangle(arena, elf_symbol(cubin, i, &symbol));
        bool is_libraries = starts_with_any(name, "cuda:: thrust:: std:: kjit $ . __") || strstr(name, "cub::");
        if (!symbol.st_shndx || is_libraries) continue;
        Symbol found = {name, symbol.st_size, bytes_of(cubin, &symbol)};
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & STO_CUDA_ENTRY))
            add_symbol(arena, &out->kernels, found);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && !strstr(name, ")::"))
            add_symbol(arena, &out->device_variables, found);
    }
}

static void read_cubins(Arena *arena, Bytes bytes, const char *target, Contents *out) {
    const char *end = bytes.data + bytes.size;
    for (const char *at = bytes.data; bytes.size && (at = memmem(at, (size_t)(end - at), ELFMAG, SELFMAG)); at++) {
        ElfFile cubin;
        if (!elf_open(&cubin, at, (size_t)(end - at)) || cubin.header.e_machine != MACHINE_CUDA) continue;
        unsigned shift = cubin.header.e_ident[EI_ABIVERSION] >= ABI_WITH_TARGET_IN_SECOND_BYTE ? 8 : 0;
        if (((cubin.header.e_flags >> shift) & 0xFF) == strtoul(target + strlen("sm_"), NULL, 10))
            read_cubin(arena, &cubin, out);
    }
}

static void read_host_symbols(Arena *arena, const ElfFile *object, Contents *out) {
    for (size_t i = 0; i < elf_symbol_count(object); i++) {
        Elf64_Sym symbol;
        const char *name = demangle(arena, elf_symbol(object, i, &symbol));
        if (!*name || name_contains(name, strlen(name), "kjit __device_stub __wrapper__device __cuda _GLOBAL_OFFSET"))
            continue;
        bool is_variable = ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT;
        Symbol found = {name, is_variable ? symbol.st_size : 0, is_variable ? bytes_of(object, &symbol) : (Bytes){0}};
        bool is_exported = ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL;
        add_symbol(arena,
                   !symbol.st_shndx ? &out->host_calls
                   : is_exported    ? &out->host_definitions
                                    : &out->host_others,
                   found);
    }
}

bool read_contents(Task *task, const Unit *unit, const char *target, Contents *out) {
    *out = (Contents){0};
    Bytes object;
    ElfFile elf;
    if (!map_entry(task, unit->built.object, &object)) return false;
    if (!elf_open(&elf, object.data, object.size))
        return task_fail(task, KJIT_ERROR_REQUEST, "%s was not compiled to machine code, so it can't be checked",
                         unit->source->path);
    read_host_symbols(task->arena, &elf, out);
    if (!target) return true;
    read_cubins(task->arena, elf_section_named(&elf, ".nv_fatbin"), target, out);
    EACH(image, unit->built.images) read_cubins(task->arena, image->code, target, out);
    return true;
}
