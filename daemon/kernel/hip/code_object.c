#include "daemon/kernel/hip/code_object.h"

// MessagePack's marks.
enum { SHORT_STRING = 0xa0, UINT8 = 0xcc, UINT32 = 0xce, REGISTER_BYTES = 4 };

static Bytes first_section(const ElfFile *object, Elf64_Word type) {
    for (size_t i = 1; i < object->header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, object->image + object->header.e_shoff + i * sizeof section, sizeof section);
        if (section.sh_type == type) return (Bytes){(char *)object->image + section.sh_offset, section.sh_size};
    }
    return (Bytes){"", 0};
}

static uint64_t relocated_value(const ElfFile *object, uint64_t address) {
    Bytes relocations = first_section(object, SHT_RELA), symbols = first_section(object, SHT_DYNSYM);
    for (size_t at = 0; at + sizeof(Elf64_Rela) <= relocations.size; at += sizeof(Elf64_Rela)) {
        Elf64_Rela relocation;
        Elf64_Sym symbol;
        memcpy(&relocation, relocations.data + at, sizeof relocation);
        size_t offset = ELF64_R_SYM(relocation.r_info) * sizeof symbol;
        if (relocation.r_offset != address || offset + sizeof symbol > symbols.size) continue;
        memcpy(&symbol, symbols.data + offset, sizeof symbol);
        return symbol.st_value + (uint64_t)relocation.r_addend;
    }
    return 0;
}

const char *function_held_by(const ElfFile *object, const Elf64_Sym *variable) {
    uint64_t address = relocated_value(object, variable->st_value);
    for (size_t i = 0; address && i < elf_symbol_count(object); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(object, i, &symbol);
        if (symbol.st_value == address && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) return name;
    }
    return "";
}

// Each kernel's map has each of these keys once, so a key's nth value is the nth kernel's. Gives all that follows it.
static Bytes nth_value(Arena *arena, Bytes metadata, const char *key, size_t n) {
    const char *packed = arena_format(arena, "%c%s", (char)(SHORT_STRING | strlen(key)), key);
    char *at = metadata.data, *end = at + metadata.size;
    for (size_t i = 0; i <= n; i++, at += strlen(packed))
        if (!(at = memmem(at, (size_t)(end - at), packed, strlen(packed)))) return (Bytes){0};
    return (Bytes){at, (size_t)(end - at)};
}

static int nth_number(Arena *arena, Bytes metadata, const char *key, size_t n) {
    Bytes value = nth_value(arena, metadata, key, n);
    const unsigned char *bytes = (const unsigned char *)value.data;
    if (!value.size) return 0;
    if (*bytes < UINT8 || *bytes > UINT32) return *bytes;
    unsigned number = 0;
    for (size_t i = 1; i <= 1U << (*bytes - UINT8) && i < value.size; i++) number = number << 8 | bytes[i];
    return (int)number;
}

static bool is_string(Bytes value, const char *text) {
    size_t length = strlen(text), mark = length < 32 ? 1 : length < 256 ? 2 : 3;
    return value.size >= mark + length && !memcmp(value.data + mark, text, length);
}

void describe_hip_resources(Arena *arena, const ElfFile *object, json_t *kernels) {
    Bytes metadata = first_section(object, SHT_NOTE), symbol;
    for (size_t n = 0; (symbol = nth_value(arena, metadata, ".symbol", n)).size; n++) {
        for (size_t i = 0; i < json_array_size(kernels); i++) {
            json_t *kernel = json_array_get(kernels, i);
            if (!is_string(symbol, arena_format(arena, "%s.kd", get_string(kernel, "symbol")))) continue;
            int spilled = REGISTER_BYTES * nth_number(arena, metadata, ".vgpr_spill_count", n);
            json_object_set_new(kernel, "resources",
                                json_pack("{s:i,s:i,s:i,s:i,s:i,s:i,s:i}", "scalar_registers",
                                          nth_number(arena, metadata, ".sgpr_count", n), "registers",
                                          nth_number(arena, metadata, ".vgpr_count", n), "spill_store_bytes", spilled,
                                          "spill_load_bytes", spilled, "shared_bytes",
                                          nth_number(arena, metadata, ".group_segment_fixed_size", n), "local_bytes",
                                          nth_number(arena, metadata, ".private_segment_fixed_size", n), "max_threads",
                                          nth_number(arena, metadata, ".max_flat_workgroup_size", n)));
        }
    }
}

// Keys are sorted, so a kernel's arguments lie between the last kernel's symbol and its own.
void mark_hip_cooperative_kernels(Arena *arena, const ElfFile *object, json_t *kernels) {
    static const char hidden[] = "hidden_multigrid_sync_arg";
    Bytes metadata = first_section(object, SHT_NOTE), symbol;
    const char *start = metadata.data;
    for (size_t n = 0; (symbol = nth_value(arena, metadata, ".symbol", n)).size; n++, start = symbol.data) {
        bool meets = memmem(start, (size_t)(symbol.data - start), hidden, strlen(hidden));
        for (size_t i = 0; meets && i < json_array_size(kernels); i++) {
            json_t *kernel = json_array_get(kernels, i);
            if (is_string(symbol, arena_format(arena, "%s.kd", get_string(kernel, "symbol"))))
                json_object_set_new(kernel, "cooperative", json_true());
        }
    }
}
