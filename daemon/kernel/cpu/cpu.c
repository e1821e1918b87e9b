// The `cpu` backend's compiler: the host's preprocessor, cpu_rewrite.c, then the host's compiler and linker.
#include <stdlib.h>

#include "build_id.h"
#include "daemon/build/process.h"
#include "daemon/kernel/backend.h"
#include "daemon/kernel/cpu/cpu_rewrite.h"
#include "daemon/kernel/description.h"
#include "daemon/kernel/probing.h"
#include "daemon/toolchain/diagnostics.h"
#include "daemon/toolchain/host_compiler.h"

enum { COMPILER_MEGABYTES = 400 };
static const char ENTRY[] = "kjit::cpu::Entry<";

// The sanitizers' instrumentation with none of their libraries: it calls kernels/include/cpu/kjit/checks.h.
#define CHECKS "-g -DKJIT_CHECKED -fsanitize=kernel-address,bounds -fno-builtin-memcpy -fno-builtin-memset "
static const char GCC_CHECKS[] =
    CHECKS "--param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 --param=asan-globals=0";
static const char CLANG_CHECKS[] =
    CHECKS "-fno-sanitize=local-bounds -fno-sanitize-link-runtime -Qunused-arguments -mllvm "
           "-asan-instrumentation-with-call-threshold=0 -mllvm -asan-stack=0 -mllvm -asan-globals=0";

typedef struct {
    Task *task;
    const KernelSource *source;
    const HostCompiler *compiler;
    const char *scratch;
    LoggedSource logged;
    Text log;
    Diagnostics errors;
    Strings clashes; // names that the source shares with the host's libraries
} Build;

static void *prepare(Task *task, const KernelSource *source, KeyBuilder *key) {
    HostCompiler *compiler = NEW(task->arena, HostCompiler);
    if (!find_host_compiler(task, source->flags.host, compiler)) return NULL;
    key_add(key, compiler->identity);
    key_add_strings(key, environment_include_dirs(task));
    key_add(key, KJIT_CPU_HEADERS_ID);
    return compiler;
}

// As with nvcc, kernels are optimised unless -G is given, and may view memory as any type.
static Command common_command(const Build *build) {
    Arena *arena = build->task->arena;
    const NvccFlags *flags = &build->source->flags;
    Command command = {.megabytes = COMPILER_MEGABYTES};
    strings_extend(arena, &command.arguments, build->compiler->command);
    ADD(arena, &command.arguments, arena_format(arena, "-std=%s", standard_from_17(flags)),
        flags->debug                ? "-O0"
        : build->source->is_checked ? "-O1"
                                    : "-O2",
        "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-fwrapv", "-fno-math-errno", "-ffp-contract=off",
        "-Wno-attributes", "-Wno-narrowing", "-Wno-unknown-pragmas");
    if (!build->compiler->is_clang) ADD(arena, &command.arguments, "-fno-gnu-unique");
    if (names_its_sources(flags, "cpu")) ADD(arena, &command.arguments, "-g");
    if (build->source->is_checked)
        strings_extend(arena, &command.arguments,
                       strings_split(arena, build->compiler->is_clang ? CLANG_CHECKS : GCC_CHECKS, ' '));
    strings_extend(arena, &command.arguments, flags->host);
    return command;
}

static bool run(Build *build, const Command *command) {
    Output output;
    if (!run_command(build->task, command, &output)) return false;
    text_add(&build->log, output.text);
    if (output.succeeded) return true;
    build->errors = parse_errors(build->task->arena, output.text, &build->logged);
    fail_with_log(build->task, build->log.data, &build->logged);
    const Diagnostic *first = build->errors.items;
    if (first && first->file && equal(first->file, WANTED_FILE))
        blame_wanted_kernel(build->task, build->source, first->line - 1, first->message);
    return false;
}

static const char *remedy_for(const char *header) {
    return is_nvidias_header(header) ? "this header of CUDA's needs a GPU, and can't be used on target cpu"
                                     : remedy_for_host_header(header);
}

static Bytes main_file(const Build *build) {
    Text text = text_new(build->task->arena);
    EACH(name, build->clashes) {
        if (!strchr(*name, ':')) text_format(&text, "#undef %s\n", *name);
    }
    text_add(&text, under_its_name(build->task->arena, build->source).data);
    if (build->source->kernels.count) text_format(&text, "\n\n#line 1 \"%s\"\n", WANTED_FILE);
    for (size_t i = 0; i < build->source->kernels.count; i++)
        text_format(&text,
                    "__attribute__((used)) static auto *kjit_wanted_%zu = &::kjit::cpu::EntryOf<%zu, %s>::run;\n", i, i,
                    build->source->kernels.items[i]);
    return text_bytes(&text);
}

static bool preprocess_source(Build *build, Product *product, Bytes *out) {
    Task *task = build->task;
    Arena *arena = task->arena;
    const KernelSource *source = build->source;
    const char *input = scratch_file(task, build->scratch, "input/.kjit-source", main_file(build));
    if (!input) return false;
    const char *output = arena_format(arena, "%s/preprocessed", build->scratch);
    CompilerRun ran = {.depfile = arena_format(arena, "%s/depfile", build->scratch),
                       .user_dirs = environment_include_dirs(task),
                       .installed_dirs = build->logged.installed_dirs,
                       .generated_dir = build->scratch,
                       .source = source->text};
    ADD(arena, &ran.user_dirs, source->folder);
    Command command = common_command(build);
    strings_extend(arena, &command.arguments, source->flags.macros);
    EACH(folder, source->flags.include_dirs) {
        if (is_toolkit_include_dir(arena, *folder)) continue;
        ADD(arena, &command.arguments, "-I", *folder);
        ADD(arena, &ran.user_dirs, *folder);
    }
    ADD(arena, &command.arguments, "-iquote", source->folder, "-I", own_headers(task, "cpu"), "-I",
        own_headers(task, "common"), "-include", own_headers(task, "cpu/kjit/prelude.h"), "-MD", "-MF", ran.depfile,
        "-E", "-x", "c++", input, "-o", output);
    if (strstr(source->text.data, "std"))
        ADD(arena, &command.arguments, "-include", own_headers(task, "common/kjit/unasked.h"));
    if (counts_on_hip_header(source->text))
        ADD(arena, &command.arguments, "-include", own_headers(task, "common/hip/hip_runtime.h"));
    ran.started = note_compiler_start();
    if (!run(build, &command)) return false;
    record_compiler_inputs(task, &ran, product);
    return arena_read_file(arena, output, 256 << 20, out) ||
           task_fail(task, KJIT_ERROR_COMPILE, "%s expands to more than 256 MiB", source->name);
}

// A kernel has one entry from its own body, and another for each time that the request names it.
static FoundKernels kernels_in(Arena *arena, const ElfFile *library, Strings wanted) {
    FoundKernels kernels = {0};
    for (size_t i = 0; i < elf_symbol_count(library); i++) {
        Elf64_Sym symbol;
        const char *name = elf_symbol(library, i, &symbol), *demangled = demangle(arena, name);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !starts_with(demangled, ENTRY) ||
            !ends_with(demangled, "::run(kjit_cpu_block*, void**)"))
            continue;
        Strings parts = template_arguments(arena, demangled); // the request's index or -1, the signature, the kernel
        if (parts.count != 3) continue;
        FoundKernel found = {name, split_function(arena, parts.items[2]), parts.items[1], {0}}, *kernel = NULL;
        EACH(known, kernels) {
            if (equal(known->function.name, found.function.name) && equal(known->signature, found.signature))
                kernel = known;
        }
        if (!kernel) {
            PUSH(arena, &kernels, found);
            kernel = &kernels.items[kernels.count - 1];
        }
        size_t index = (size_t)strtol(parts.items[0], NULL, 10);
        if (index < wanted.count) ADD(arena, &kernel->aliases, wanted.items[index]);
    }
    return kernels;
}

static bool build_library(Build *build, Product *product) {
    Task *task = build->task;
    Arena *arena = task->arena;
    const KernelSource *source = build->source;
    Bytes preprocessed = {0};
    if (!preprocess_source(build, product, &preprocessed)) return false;
    CpuRewrite rewrite = {0};
    Reason reason = rewrite_for_cpu(arena, preprocessed, build->logged.installed_dirs, build->clashes, &rewrite);
    if (reason.why) return fail_at(task, &build->logged, reason.file, reason.line, rewrite.column, reason.why);

    const char *input = scratch_file(task, build->scratch, "module.ii", text_bytes(&rewrite.text));
    const char *output = arena_format(arena, "%s/module.so", build->scratch);
    Command command = common_command(build);
    ADD(arena, &command.arguments, "-shared", input, "-o", output, "-Wl,--as-needed");
    if (source->is_checked) ADD(arena, &command.arguments, "-Wl,--wrap=memcpy,--wrap=memset,--wrap=malloc");
    bool sanitized = strstr(strings_join(arena, source->flags.host, " "), "-fsanitize");
    if (!sanitized) ADD(arena, &command.arguments, "-Wl,--no-undefined");
    if (!input || !run(build, &command) || !map_output(task, output, &product->payload)) return false;
    ElfFile library;
    if (!elf_open(&library, product->payload.data, product->payload.size))
        return task_fail(task, KJIT_ERROR_COMPILE, "the compiler gave no library for %s", source->name);
    describe_module(arena, kernels_in(arena, &library, source->kernels), &library, rewrite.outline, product->meta);
    json_object_set_new(product->meta, "log", json_lossy_string(build->log.data, build->log.size));
    return true;
}

// A function may be an overload of the library's, which must keep its name unless the error is about it.
static bool is_blamed(Arena *arena, const Diagnostic *error, const Item *item, const Token *name) {
    if (!error->file || !equal(error->file, name->file) || error->line != name->line) return false;
    return item->kind != ITEM_FUNCTION || error->column == name->column + 1U ||
           strstr(error->message, arena_format(arena, " %s(", token_string(arena, name)));
}

// The host's C library shows through, with many names that a GPU's compiler leaves free: random, select, int64_t.
static Strings names_with_errors(const Build *build) {
    Arena *arena = build->task->arena;
    Preview preview = preview_source(build->task, build->source,
                                     "#define __CUDACC__ 1\n#define __CUDA_ARCH__ 750\n#define __KJIT_CPU__ 1\n");
    Strings found = {0};
    EACH(item, preview.items) {
        bool is_outermost = item->kind <= ITEM_OTHER && (!*item->scope || equal(item->scope, "std::"));
        TokenRefs names = is_outermost ? declared_names(arena, item) : (TokenRefs){0};
        EACH(name, names) {
            EACH(error, build->errors) {
                if (is_blamed(arena, error, item, *name)) ADD(arena, &found, qualified_name(arena, item, *name));
            }
        }
    }
    return found;
}

static bool compile(Task *task, const KernelSource *source, void *compiler, Product *product) {
    Arena *arena = task->arena;
    Build build = {
        task, source, compiler, scratch_folder(task), {source->name, source->text, {0}, remedy_for}, text_new(arena)};
    ADD(arena, &build.logged.installed_dirs, own_headers(task, "cpu"), own_headers(task, "common"));
    strings_extend(arena, &build.logged.installed_dirs, build.compiler->installed_dirs);
    if (build_library(&build, product)) return true;
    if (!build.errors.count || !(build.clashes = names_with_errors(&build)).count) return false;
    Failure first = task->failure;
    task->failure = (Failure){0};
    build.log = text_new(arena);
    if (build_library(&build, product)) return true;
    task->failure = first;
    return false;
}

const Compiler CPU_COMPILER = {"cpu", prepare, compile};
