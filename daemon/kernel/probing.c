#include "daemon/kernel/probing.h"

#include "daemon/kernel/description.h"

Preview preview_source(Task *task, const KernelSource *source, const char *predefined) {
    Arena *arena = task->arena;
    PreprocessRequest request = {
        .name = source->name,
        .folder = source->folder,
        .text = source->text,
        .include_dirs = source->flags.include_dirs,
        .predefined = arena_format(arena, "%s#define __cplusplus 201703L\n", predefined),
        .command_line = directives_for_flags(arena, source->flags.macros),
    };
    Preview preview = {0};
    preview.is_complete = !preprocess(arena, &request, &preview.tokens).why;
    bool extends_std = false;
    EACH(token, preview.tokens) {
        if (!is(token, "std")) continue;
        extends_std |= is(token + 1, "{");
        preview.names_std |= token < preview.tokens.items + 2 || !is(token - 2, "cuda");
    }
    preview.names_std &= !extends_std;
    outline(arena, preview.tokens, &preview.items);
    return preview;
}

static Strings plain_kernels(Arena *arena, Items items) {
    Strings all = {0}, unique = {0};
    EACH(item, items) {
        if (is_kernel(item) && item->body) ADD(arena, &all, qualified_name(arena, item, item->name));
    }
    const char **name = all.items;
    EACH(item, items) {
        if (!is_kernel(item) || !item->body) continue;
        size_t namesakes = 0;
        EACH(other, all) namesakes += equal(*other, *name);
        if (namesakes == 1 && !(item->marks & (MARK_TEMPLATE | MARK_SPECIALIZATION)))
            ADD(arena, &unique, arena_format(arena, "::%s", *name));
        name++;
    }
    return unique;
}

static const char *expression_for(Arena *arena, const char *symbol) {
    FunctionName function = split_function(arena, demangle(arena, symbol));
    if (!*function.parameters || ends_with(function.name, ">")) return arena_format(arena, "::%s", function.name);
    return arena_format(arena, "static_cast<void (*)%s>(::%s)", function.parameters, function.name);
}

// Every entry point in the binary. One that no probe covered has no signature.
static FoundKernels kernels_in(const Prober *prober, const ElfFile *binary, Strings lowered) {
    Arena *arena = prober->task->arena;
    Strings wanted = prober->source->kernels;
    FoundKernels kernels = {0};
    for (size_t i = 0; i < elf_symbol_count(binary); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(binary, i, &symbol);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || !prober->is_entry(&symbol))
            continue;
        FoundKernel kernel = {.symbol = name, .function = split_function(arena, demangle(arena, name))};
        for (size_t pair = 0; 2 * pair + 1 < lowered.count; pair++) {
            if (!equal(lowered.items[2 * pair], name)) continue;
            kernel.signature = strstr(demangle(arena, lowered.items[2 * pair + 1]), "kjit::Signature<");
            if (pair < wanted.count) ADD(arena, &kernel.aliases, wanted.items[pair]);
        }
        // CUB instantiates a kernel of its own in every source.
        if (kernel.signature || !starts_with(kernel.function.name, "cub::")) PUSH(arena, &kernels, kernel);
    }
    return kernels;
}

// The first error, if it is in one of the names. Its line then counts names from 0.
static const Diagnostic *error_in_names(const Prober *prober, const char *log) {
    Diagnostic *first = parse_errors(prober->task->arena, log, &prober->logged).items;
    if (!first || !first->file || !equal(first->file, prober->names_file)) return NULL;
    first->line = (first->line - 1) / prober->lines_per_name;
    return first;
}

static bool fail_to_compile(const Prober *prober, const char *log) {
    const Diagnostic *error = error_in_names(prober, log);
    fail_with_log(prober->task, log, &prober->logged);
    if (error) blame_wanted_kernel(prober->task, prober->source, error->line, error->message);
    return false;
}

static bool run_with(Prober *prober, Strings found, Product *product, Probed *out) {
    Strings names = {0};
    strings_extend(prober->task->arena, &names, prober->source->kernels);
    strings_extend(prober->task->arena, &names, found);
    return prober->run(prober, names, product, out);
}

bool compile_with_probes(Prober *prober, Product *product, Probed *out) {
    Task *task = prober->task;
    Arena *arena = task->arena;
    const KernelSource *source = prober->source;
    if (!run_with(prober, plain_kernels(arena, prober->items), product, out)) return false;
    const Diagnostic *error = out->succeeded ? NULL : error_in_names(prober, out->log);
    bool misread = error && error->line >= source->kernels.count;
    if (misread && !run_with(prober, (Strings){0}, product, out)) return false;

    for (bool first = true;; first = false) {
        ElfFile binary;
        if (!out->succeeded) return fail_to_compile(prober, out->log);
        if (!elf_open(&binary, out->binary.data, out->binary.size))
            return task_fail(task, KJIT_ERROR_COMPILE, "the compiler gave no binary for %s", source->name);
        FoundKernels kernels = kernels_in(prober, &binary, out->lowered);
        Strings all = {0};
        const char *unprobed = NULL;
        EACH(kernel, kernels) {
            if (!kernel->signature) unprobed = kernel->function.name;
            if (!kernel->aliases.count) ADD(arena, &all, expression_for(arena, kernel->symbol));
        }
        if (!unprobed) {
            describe_module(arena, kernels, &binary, prober->items, product->meta);
            return true;
        }
        if (!first)
            return task_fail(task, KJIT_ERROR_COMPILE, "%s: can't work out the signature of kernel %s", source->name,
                             unprobed);
        if (!run_with(prober, all, product, out)) return false;
    }
}
