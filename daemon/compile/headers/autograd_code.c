#include "daemon/compile/headers/autograd_code.h"

#include "build_id.h"
#include "daemon/compile/headers/pybind11_code.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "util/elf.h"

// A pragma holds for all that comes from a file of that name. An excerpt may have more of the same headers, which the
// helper lacks, so the layer spells their folder in a way of its own.
#define FOLDER "/torch/csrc/"
#define FOLDER_IN_LAYER "/torch/./csrc/"

// ld refuses to pick from the helper unless it is asked for something that is there.
#define ROOT "kjit_autograd_root"
#define ROOT_DEFINITION "extern \"C\" __attribute__((weak, visibility(\"hidden\"))) void " ROOT "() {}\n"

bool leaves_out_autograd(Arena *arena, const Precompiled *header) {
    return header->layer && is_common(header) && !header->flags->optimised && can_precompile(arena, header) &&
           leaves_out_pybind11(header);
}

typedef struct {
    const char *text;
    Strings files; // in quotes
} RenamedLayer;

static RenamedLayer rename_files(Arena *arena, const char *layer) {
    Text text = text_new(arena);
    Strings files = {0};
    for (const char *at = layer, *end; *at; at = end + (*end != 0)) {
        end = strchrnul(at, '\n');
        const char *line = arena_copy(arena, at, (size_t)(end - at));
        const char *file = starts_with(line, "#line ") ? strchr(line, '"') : NULL, *folder = NULL;
        for (const char *next = file; next && (next = strstr(next, FOLDER)); next++) folder = next;
        if (folder) {
            const char *renamed =
                arena_format(arena, "%.*s" FOLDER_IN_LAYER "%s", (int)(folder - file), file, folder + strlen(FOLDER));
            if (!strings_contain(files, renamed)) ADD(arena, &files, renamed);
            line = arena_format(arena, "%.*s%s", (int)(file - line), line, renamed);
        }
        text_format(&text, "%s\n", line);
    }
    return (RenamedLayer){.text = text.data, .files = files};
}

const char *without_autograds_code(Arena *arena, const Precompiled *header) {
    RenamedLayer layer = rename_files(arena, header->layer);
    return arena_format(arena, "%s%s", interface_pragmas(arena, layer.files, "autograd", false), layer.text);
}

const char *autograd_pragmas_for_source(Arena *arena, const Precompiled *header) {
    if (!leaves_out_autograd(arena, header)) return "";
    return interface_pragmas(arena, rename_files(arena, header->layer).files, "source", true);
}

static bool compile_helper(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Precompiled *header = context;
    Precompiled base = *header;
    base.layer = NULL;
    const char *text =
        arena_format(arena, "#pragma implementation \"autograd\"\n%s" AUTOGRAD_SAMPLE_INCLUDE ROOT_DEFINITION,
                     without_autograds_code(arena, header));
    const char *folder = scratch_folder(task), *source = scratch_file(task, folder, "autograd.cpp", string_bytes(text));
    Strings command = header_command(task, header->project, &header->flags->compiler, header->flags->dialect);
    if (!source || !add_precompiled(task, &base, folder, &command)) return false;
    const char *output = absolute_path(arena, folder, "autograd.o");
    ADD(arena, &command, "-w", "-ffunction-sections", "-fdata-sections", "-c", source, "-o", output);
    LoggedSource logged = logged_source(task, header->project, NULL);
    return make_output(task, &logged, command, LARGE_JOB_MEGABYTES, output, product);
}

CacheEntry *build_autograd_code(Task *task, const Precompiled *header) {
    KeyBuilder key;
    key_start(&key, "autograd's code " KJIT_HEADERS_RECIPE_ID);
    key_add_headers(&key, header->project, &header->flags->compiler, header->flags->dialect);
    key_add(&key, header->text);
    key_add(&key, header->layer);
    Step step = {.key = key_finish(&key),
                 .kind = "helper",
                 .name = "autograd's code",
                 .make = compile_helper,
                 .context = (void *)header};
    return run_lasting_step(task, &step);
}

// As options for the link, which keeps what they name.
static Bytes undefined_symbols(Arena *arena, const ElfFile *elf) {
    Text options = text_new(arena);
    for (size_t i = 0; i < elf_symbol_count(elf); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(elf, i, &symbol);
        if (symbol.st_shndx == SHN_UNDEF && starts_with(name, "_Z")) text_format(&options, "-u %s\n", name);
    }
    text_add(&options, "-u " ROOT "\n");
    return text_bytes(&options);
}

// gold can't drop sections from an object.
static bool link_objects(Task *task, const Precompiled *header, Strings arguments, const char *output, Bytes *out) {
    Strings command = {0};
    strings_extend(task->arena, &command, header->flags->compiler.command);
    ADD(task->arena, &command, "-fuse-ld=bfd", "-r", "-nostdlib", "-o", output);
    strings_extend(task->arena, &command, arguments);
    return make_bytes(task, header->project, command, output, out);
}

// Two links, so that nothing of the object's own is dropped. The helper's static objects come first, as its headers do.
bool add_autograds_code(Task *task, const Precompiled *header, const char *folder, const char *path, Bytes *object) {
    Arena *arena = task->arena;
    ElfFile elf;
    if (!elf_open(&elf, object->data, object->size))
        return task_fail(task, KJIT_ERROR_SYSTEM, "the compiler's output is not an ELF object");
    const CacheEntry *entry = build_autograd_code(task, header);
    const char *helper = entry ? scratch_link(task, folder, "autograd.o", entry) : NULL;
    const char *wanted = helper ? scratch_file(task, folder, "wanted", undefined_symbols(arena, &elf)) : NULL;
    if (!wanted) return false;
    const char *part = absolute_path(arena, folder, "part.o");
    Strings pick = {0}, join = {0};
    ADD(arena, &pick, "-Wl,--gc-sections", arena_format(arena, "@%s", wanted), helper);
    ADD(arena, &join, part, path);
    return link_objects(task, header, pick, part, object) &&
           link_objects(task, header, join, absolute_path(arena, folder, "joined.o"), object);
}
