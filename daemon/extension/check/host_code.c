// Unoptimised, a function's machine code doesn't depend on the rest of its file. In a section of its own, it refers to
// everything else by a relocation. So two definitions agree if their bytes do, and their relocations lead to the same
// names or to the same constants. That holds for the headers' inline functions as for the user's.
#include "daemon/extension/check/host_code.h"

#include "daemon/extension/check/instructions.h"
#include "daemon/syntax/names.h"
#include "daemon/syntax/symbols.h"

// What the compilers make for themselves, from all that a file includes.
static const char GENERATED[] = "__static_initialization_ _GLOBAL__ __cxx_global_ __tls_init __tcf_ __device_stub "
                                "__sti__ __nv_ __fatDeviceText __module_id __cuda fatbinData";
// nvcc declares these unasked, and a host half has kjit's own.
static const char STAND_INS[] = "min max rsqrt rsqrtf", RUNTIME_STAND_INS[] = "cudaError cuda";
static const char *const WITH_C_LINKAGE[] = {"min(int, int)", "max(int, int)", "rsqrt(double)", "rsqrtf(float)"};
// The thin layer's names for the real ones, so that the lambdas in a module's or library's block are compared too.
static const char *const THIN_NAMES[][2] = {
    {"kjit::thin::Module", "pybind11::module_"}, {"kjit::thin::Library", "torch::Library"}, {"kjit_thin::", ""}};

typedef struct Definition {
    const char *name;
    Elf64_Sym symbol;
    size_t section;
    const struct Definition *namesake; // a class has several destructors of one name
} Definition;

typedef struct {
    Bytes relocations;
    const Definition *owner; // or NULL, if it holds nameless constants
    bool *is_referred_to;    // in that case, for each byte
} Section;

typedef struct {
    const Findings *findings;
    const ElfFile *elf;
    Bytes large_indexes; // for symbols in sections beyond 65,279
    Section *sections;
    const char **names; // by symbol
    LIST(const Definition *) definitions;
    Table by_name;
} Object;

static const char *comparable_name(Arena *arena, const char *symbol) {
    const char *name = demangle(arena, symbol);
    for (size_t i = 0; i < COUNT(WITH_C_LINKAGE); i++)
        if (equal(name, WITH_C_LINKAGE[i])) return arena_copy(arena, name, strcspn(name, "("));
    for (size_t i = 0; strstr(name, "kjit") && i < COUNT(THIN_NAMES); i++)
        name = replace_all(arena, name, THIN_NAMES[i][0], THIN_NAMES[i][1]);
    return name;
}

// 0 for a symbol that is in none.
static size_t section_of(const Object *object, size_t index, const Elf64_Sym *symbol) {
    Elf64_Word section = symbol->st_shndx < SHN_LORESERVE ? symbol->st_shndx : 0;
    if (symbol->st_shndx == SHN_XINDEX && object->large_indexes.data &&
        (index + 1) * sizeof section <= object->large_indexes.size)
        memcpy(&section, object->large_indexes.data + index * sizeof section, sizeof section);
    return section < object->elf->section_count ? section : 0;
}

typedef struct {
    Elf64_Rela relocation;
    Elf64_Sym symbol;
    const char *name;
    size_t section; // 0 unless the symbol is private to the object
    size_t offset;  // in that section
} Reference;

static Reference reference_at(const Object *object, const char *relocation) {
    Reference out = {.name = ""};
    memcpy(&out.relocation, relocation, sizeof out.relocation);
    size_t index = ELF64_R_SYM(out.relocation.r_info);
    if (index >= elf_symbol_count(object->elf)) return out;
    elf_symbol(object->elf, index, &out.symbol);
    out.name = object->names[index];
    if (ELF64_ST_BIND(out.symbol.st_info) == STB_LOCAL) out.section = section_of(object, index, &out.symbol);
    // x86 counts from the end of the instruction.
    bool is_relative =
        object->elf->header.e_machine == EM_X86_64 && ELF64_R_TYPE(out.relocation.r_info) == R_X86_64_PC32;
    out.offset = out.symbol.st_value + (size_t)out.relocation.r_addend + (is_relative ? sizeof(int32_t) : 0);
    return out;
}

static void read_definitions(Arena *arena, Object *object) {
    for (size_t i = 0; i < elf_symbol_count(object->elf); i++) {
        Definition *found = NEW(arena, Definition);
        found->name = object->names[i] = comparable_name(arena, elf_symbol(object->elf, i, &found->symbol));
        found->section = section_of(object, i, &found->symbol);
        int type = ELF64_ST_TYPE(found->symbol.st_info);
        if (!found->section || starts_with(found->name, ".L") ||
            (type != STT_FUNC && type != STT_OBJECT && type != STT_TLS))
            continue;
        if (!found->symbol.st_value) object->sections[found->section].owner = found;
        found->namesake = table_get(&object->by_name, found->name);
        table_put(arena, &object->by_name, found->name, strlen(found->name), found);
        PUSH(arena, &object->definitions, found);
    }
}

// A nameless constant has no size, but it ends where the next one that is referred to begins.
static void mark_constants(Arena *arena, Object *object, Bytes relocations) {
    for (size_t at = 0; at + sizeof(Elf64_Rela) <= relocations.size; at += sizeof(Elf64_Rela)) {
        Reference reference = reference_at(object, relocations.data + at);
        Section *section = &object->sections[reference.section];
        Elf64_Shdr header;
        size_t size = elf_section(object->elf, reference.section, &header).size;
        if (!reference.section || section->owner || reference.offset >= size) continue;
        if (!section->is_referred_to) section->is_referred_to = NEW_ARRAY(arena, bool, size);
        section->is_referred_to[reference.offset] = true;
    }
}

static Object read_object(const Findings *findings, const ElfFile *elf) {
    Arena *arena = findings->arena;
    Object object = {.findings = findings,
                     .elf = elf,
                     .sections = NEW_ARRAY(arena, Section, elf->section_count + 1),
                     .names = NEW_ARRAY(arena, const char *, elf_symbol_count(elf) + 1)};
    for (size_t i = 1; i < elf->section_count; i++) {
        Elf64_Shdr header, target;
        Bytes contents = elf_section(elf, i, &header);
        if (header.sh_type == SHT_SYMTAB_SHNDX) object.large_indexes = contents;
        if (header.sh_type != SHT_RELA) continue;
        elf_section(elf, header.sh_info, &target);
        if (target.sh_flags & SHF_ALLOC) object.sections[header.sh_info].relocations = contents;
    }
    read_definitions(arena, &object);
    for (size_t i = 1; i < elf->section_count; i++) mark_constants(arena, &object, object.sections[i].relocations);
    return object;
}

// A private constant goes by its value, since its name may be a compiler's number.
static const char *describe_target(const Object *object, const Reference *reference) {
    if (!reference->section) return reference->name;
    const Section *section = &object->sections[reference->section];
    Elf64_Shdr header;
    Bytes data = elf_section(object->elf, reference->section, &header);
    bool is_constant = !(header.sh_flags & (SHF_WRITE | SHF_EXECINSTR));
    if (section->owner && (!is_constant || starts_with(section->owner->name, "typeinfo"))) return section->owner->name;
    if (section->owner) return quote_data(object->findings, data);
    if (reference->offset >= data.size) return reference->name;
    size_t end = reference->offset + 1;
    while (end < data.size && !section->is_referred_to[end]) end++;
    return quote_data(object->findings, (Bytes){data.data + reference->offset, end - reference->offset});
}

typedef struct {
    size_t size;
    Bytes bytes; // empty if all are zeros
    Strings targets;
} Body;

static Body body_of(const Object *object, const Definition *definition) {
    Elf64_Shdr header;
    Bytes section = elf_section(object->elf, definition->section, &header);
    Bytes relocations = object->sections[definition->section].relocations;
    size_t start = definition->symbol.st_value;
    Body body = {.size = definition->symbol.st_size};
    bool is_within = start <= section.size && body.size <= section.size - start;
    for (size_t i = 0; is_within && i < body.size && !body.bytes.size; i++)
        if (section.data[start + i]) body.bytes = (Bytes){section.data + start, body.size};
    for (size_t at = 0; at + sizeof(Elf64_Rela) <= relocations.size; at += sizeof(Elf64_Rela)) {
        Reference reference = reference_at(object, relocations.data + at);
        if (reference.relocation.r_offset - start >= body.size) continue;
        const char *target = describe_target(object, &reference);
        // A member's place in a variable is no part of the bytes.
        size_t offset = reference.offset - reference.symbol.st_value;
        bool is_named_data = ELF64_R_TYPE(reference.relocation.r_info) != R_X86_64_PLT32 && *target != '"';
        bool has_offset = is_named_data && offset && offset != (size_t) - (ptrdiff_t)sizeof(int32_t);
        ADD(object->findings->arena, &body.targets,
            has_offset ? arena_format(object->findings->arena, "%s%+td", target, (ptrdiff_t)offset) : target);
    }
    return body;
}

static bool is_function(const Definition *definition) { return ELF64_ST_TYPE(definition->symbol.st_info) == STT_FUNC; }

// Stubs and the blocks that register bindings differ by design. libraries.c tries the stubs out.
static bool is_kjits(const Body *body) {
    EACH(target, body->targets) {
        if (**target != '"' &&
            name_contains(*target, strlen(*target), "kjit:: kjit_ pybind11::module_:: torch::Library::"))
            return true;
    }
    return false;
}

static bool same_bytes(const Body *ours, const Body *theirs) {
    return ours->size == theirs->size && ours->bytes.size == theirs->bytes.size &&
           (!ours->bytes.size || !memcmp(ours->bytes.data, theirs->bytes.data, ours->bytes.size));
}

static bool is_same_path(const Findings *findings, const Body *ours, const Body *theirs) {
    return theirs->bytes.size && memchr(theirs->bytes.data, '/', theirs->bytes.size) &&
           equal(quote_data(findings, ours->bytes), quote_data(findings, theirs->bytes));
}

// nvcc gives each __device__ function a host version that only exits.
static bool is_placeholder(const Body *body) {
    return body->targets.count == 1 && equal(body->targets.items[0], "exit");
}

static bool is_the_compilers(const char *name) {
    return word_in_list(name, strcspn(name, "("), STAND_INS) || starts_with(name, RUNTIME_STAND_INS) ||
           starts_with(name, "typeinfo name") || name_contains(name, strlen(name), GENERATED);
}

static bool is_torchs_check(const Definition *definition, const Body *body) {
    if (ELF64_ST_BIND(definition->symbol.st_info) != STB_WEAK ||
        !name_contains(definition->name, strcspn(definition->name, "("), "at:: c10:: caffe2:: torch::"))
        return false;
    EACH(target, body->targets) {
        if (starts_with_any(*target, "c10::detail::torch c10::Error c10::throw")) return true;
    }
    return false;
}

typedef struct {
    Findings *findings;
    const HostObjects *objects;
    Object ours, theirs;
    CodePairs doubtful; // functions that refer to the same things, with other bytes
} Comparison;

static const char *kind_of(const Definition *definition) { return is_function(definition) ? "function" : "variable"; }

// Returns whether there was anything to compare it with.
static bool compare_definition(Comparison *comparison, const Definition *own) {
    Findings *findings = comparison->findings;
    const Definition *other = table_get(&comparison->theirs.by_name, own->name);
    if (!other || is_the_compilers(own->name) || table_get(comparison->objects->device_symbols, own->name))
        return false;
    if (!is_function(own) && strstr(own->name, "TORCH_LIBRARY_")) return false;
    Body body = body_of(&comparison->ours, own);
    if (is_kjits(&body) || (comparison->objects->mixes_branch_hints && is_torchs_check(own, &body))) return false;
    const char *how = NULL;
    CodePair pair = {.ours = body.bytes};
    for (; other; other = other->namesake) {
        Body their_body = body_of(&comparison->theirs, other);
        if (is_placeholder(&their_body) && !is_placeholder(&body)) return false;
        if ((how = first_difference(findings->arena, "refers to", body.targets, their_body.targets))) continue;
        if (same_bytes(&body, &their_body) || (!is_function(own) && is_same_path(findings, &body, &their_body)))
            return true;
        pair.name = own->name;
        pair.theirs = their_body.bytes;
    }
    if (pair.name && is_function(own))
        PUSH(findings->arena, &comparison->doubtful, pair);
    else
        add_difference(findings, "the host %s %.300s %s", kind_of(own), own->name,
                       pair.name ? "starts with another value" : how);
    return true;
}

bool compare_host_code(Task *task, const HostObjects *objects, Findings *findings, size_t *compared) {
    Comparison comparison = {.findings = findings,
                             .objects = objects,
                             .ours = read_object(findings, objects->ours),
                             .theirs = read_object(findings, objects->theirs)};
    EACH(own, comparison.ours.definitions) *compared += compare_definition(&comparison, *own) && is_function(*own);
    EACH(other, comparison.theirs.definitions) {
        const char *name = (*other)->name;
        if (ELF64_ST_BIND((*other)->symbol.st_info) != STB_GLOBAL || table_get(&comparison.ours.by_name, name) ||
            is_the_compilers(name))
            continue;
        Body body = body_of(&comparison.theirs, *other);
        if (!is_placeholder(&body)) add_difference(findings, "the host %s %.300s is missing", kind_of(*other), name);
    }
    return compare_instructions(task, objects->ours->header.e_machine, comparison.doubtful, findings);
}

// The same file, with its dynamic symbols in place of the others.
static ElfFile with_dynamic_symbols(const ElfFile *library) {
    ElfFile out = *library;
    out.symbols = (Elf64_Shdr){0};
    for (size_t i = 1; i < library->section_count; i++) {
        Elf64_Shdr header;
        elf_section(library, i, &header);
        if (header.sh_type != SHT_DYNSYM) continue;
        out.symbols = header;
        elf_section(library, header.sh_link, &out.names);
    }
    return out;
}

void compare_shared_statics(Findings *findings, const ElfFile *our_library, const ElfFile *their_object) {
    ElfFile exports = with_dynamic_symbols(our_library);
    Table unshared = {0};
    Elf64_Sym symbol;
    for (size_t i = 0; i < elf_symbol_count(&exports); i++) {
        const char *name = elf_symbol(&exports, i, &symbol);
        int binding = ELF64_ST_BIND(symbol.st_info);
        if (symbol.st_shndx && (binding == STB_WEAK || binding == STB_GLOBAL))
            table_add(findings->arena, &unshared, name);
    }
    for (size_t i = 0; i < elf_symbol_count(their_object); i++) {
        const char *name = elf_symbol(their_object, i, &symbol);
        if (ELF64_ST_BIND(symbol.st_info) != STB_GNU_UNIQUE || !table_get(&unshared, name)) continue;
        add_difference(findings, "statics such as %.300s are not one for the whole process",
                       demangle(findings->arena, name));
        return;
    }
}
