// NVRTC and nvcc of one release share their front end and optimiser, so the same kernel gives the same PTX. That is
// compared statement by statement, with all that the kernel reaches. The machine code then shows what ptxas was told.
#include "daemon/extension/check/device_code.h"

#include <stdlib.h>

#include "daemon/device/resources.h"
#include "daemon/syntax/names.h"
#include "daemon/syntax/symbols.h"

enum { INSTRUCTION_BYTES = 16, OPCODE_MASK = 0x1FF }; // from sm_70 on

// Their headers instantiate some kernels and variables unasked.
static bool is_libraries(const char *name) {
    return starts_with_any(name, "cuda:: thrust:: std:: kjit $ __") || strstr(name, "cub::");
}

static void read_cubin(Arena *arena, Bytes image, DeviceCode *out) {
    ElfFile cubin;
    if (!elf_open(&cubin, image.data, image.size)) return;
    for (size_t i = 0; i < elf_symbol_count(&cubin); i++) {
        Elf64_Sym symbol;
        Elf64_Shdr header;
        const char *name = demangle(arena, elf_symbol(&cubin, i, &symbol));
        if (!is_cubin_entry(&symbol) || !symbol.st_shndx) continue;
        Bytes *code = NEW(arena, Bytes);
        *code = elf_section(&cubin, symbol.st_shndx, &header);
        table_put(arena, &out->machine_code, name, strlen(name), code);
    }
}

bool read_device_code(Task *task, const Unit *unit, DeviceCode *out) {
    Arena *arena = task->arena;
    const Architecture *first = unit->project->architectures.list.items;
    PackedImages images;
    *out = (DeviceCode){0};
    if (!first || !unit->source->is_cuda) return true;
    if (!read_packed_images(task, unit, &images)) return false;
    EACH(image, images) {
        if (!equal(image->target, first->target)) continue;
        if (image->is_compressed)
            return task_fail(task, KJIT_ERROR_REQUEST, "the kernels of %s were compressed in spite of -compress=false",
                             unit->source->path);
        if (!image->is_ptx) read_cubin(arena, image->code, out);
        const PtxModule *module = read_ptx(arena, image->is_ptx ? image->code : string_bytes(""));
        EACH(item, module->items) {
            if (item->is_defined && item->kind != PTX_FUNCTION)
                PUSH(arena, &out->symbols, (DeviceSymbol){demangle(arena, item->symbol), module, item});
        }
    }
    EACH(symbol, out->symbols) {
        out->kernel_count +=
            symbol->item->kind == PTX_KERNEL && !is_libraries(symbol->name) && !table_get(&out->by_name, symbol->name);
        table_put(arena, &out->by_name, symbol->name, strlen(symbol->name), symbol);
    }
    return true;
}

static unsigned opcode_at(Bytes code, size_t at) {
    return ((unsigned char)code.data[at] | (unsigned)(unsigned char)code.data[at + 1] << 8) & OPCODE_MASK;
}

// Operands hold the places of variables, which depend on what else is in the module.
static bool same_machine_code(const Bytes *ours, const Bytes *theirs, bool reaches_symbols) {
    if (!ours || !theirs || ours->size != theirs->size) return false;
    if (!reaches_symbols) return !memcmp(ours->data, theirs->data, ours->size);
    for (size_t at = 0; at + INSTRUCTION_BYTES <= ours->size; at += INSTRUCTION_BYTES)
        if (opcode_at(*ours, at) != opcode_at(*theirs, at)) return false;
    return true;
}

static int by_text(const void *a, const void *b) { return strcmp(*(const char *const *)a, *(const char *const *)b); }

// What doesn't change with the width of an address, nor with how often a loop is unrolled: the set of operations on
// floating-point numbers and on memory, with their floating-point constants, and the functions and text that are used.
static Strings rough_outline(Arena *arena, Strings statements) {
    Strings found = {0};
    EACH(statement, statements) {
        Strings words = strings_split(arena, replace_all(arena, *statement, ",", ""), ' ');
        const char *operation = !words.count ? "" : words.items[**statement == '@' && words.count > 1];
        bool counts = *operation != '.' && !starts_with_any(operation, "mov. selp. ld.param st.param") &&
                      (name_contains(operation, strlen(operation), ".f16 .bf16 .f32 .f64") ||
                       starts_with_any(operation, "atom. red. bar shfl. vote. mma. wmma. cp. trap"));
        if (counts && !starts_with_any(operation, "ld. st. setp.") && !strings_contain(found, operation))
            ADD(arena, &found, operation);
        EACH(word, words) {
            if ((starts_with_any(*word, "0f 0d") || one_of(*word, "__assertfail vprintf malloc free")) &&
                !strings_contain(found, *word))
                ADD(arena, &found, *word);
        }
    }
    if (found.count) qsort((void *)found.items, found.count, sizeof *found.items, by_text);
    return found;
}

static bool uses_shared_memory(Strings statements) {
    EACH(statement, statements) {
        if (strstr(*statement, ".shared")) return true;
    }
    return false;
}

KernelCounts compare_device_code(Findings *findings, const DeviceCode *ours, const DeviceCode *theirs, bool is_nvrtcs,
                                 bool is_rough) {
    Arena *arena = findings->arena;
    KernelCounts counts = {0};
    EACH(other, theirs->symbols) {
        const char *name = other->name;
        const DeviceSymbol *own = table_get(&ours->by_name, name);
        bool is_kernel = other->item->kind == PTX_KERNEL;
        if (!own && is_kernel && !is_libraries(name)) add_difference(findings, "the kernel %.300s is missing", name);
        if (!own || table_get(&theirs->by_name, name) != other || (!is_kernel && is_libraries(name))) continue;
        PtxListing our_ptx = list_ptx(findings, own->module, own->item);
        PtxListing their_ptx = list_ptx(findings, other->module, other->item);
        const char *how = first_difference(arena, "has", our_ptx.statements, their_ptx.statements);
        bool is_same_code =
            is_kernel && same_machine_code(table_get(&ours->machine_code, name), table_get(&theirs->machine_code, name),
                                           their_ptx.reaches_symbols);
        if (is_kernel && !how && !is_same_code) how = "has other machine code";
        if (is_same_code && !their_ptx.reaches_symbols && !our_ptx.reaches_symbols) how = NULL;
        counts.identical += is_kernel && !how && !is_libraries(name);
        if (how && is_kernel && is_nvrtcs && (is_rough || uses_shared_memory(their_ptx.statements))) {
            counts.roughly_compared++;
            how = first_difference(arena, "has", rough_outline(arena, our_ptx.statements),
                                   rough_outline(arena, their_ptx.statements));
        }
        if (how) add_difference(findings, "the %s %.300s %s", is_kernel ? "kernel" : "device variable", name, how);
    }
    return counts;
}
