#include "daemon/extension/headers/installed_macros.h"

#include "cache/inputs.h"
#include "daemon/extension/headers/header_index.h"
#include "daemon/extension/spec/commands.h"
#include "daemon/extension/spec/host_flags.h"
#include "daemon/extension/spec/installed_dirs.h"
#include "daemon/syntax/names.h"

typedef struct {
    Installed base;
    Task *task;
    const Extension *extension;
    const HostFlags *flags;
    bool is_cuda;
    Product *product;
    Table listings; // of macros, by the text that was preprocessed
    Table kinds;    // of headers, by name
    HeaderIndex index;
} Oracle;

typedef struct {
    const Oracle *oracle;
    const char *text;
    Strings flags;
} Question;

typedef enum { KIND_TORCH = 1, KIND_FAMILIAR, KIND_OTHER } HeaderKind;

static bool is_in_folders(Arena *arena, Strings folders, const char *name) {
    EACH(folder, folders) {
        if (is_file(absolute_path(arena, *folder, name))) return true;
    }
    return false;
}

bool is_torch_header(Arena *arena, const Extension *extension, const char *name) {
    return *name != '/' && is_in_folders(arena, extension->torch.include_dirs, name);
}

static HeaderKind kind_of(Oracle *oracle, const char *name) {
    Arena *arena = oracle->task->arena;
    HeaderKind *kind = table_get(&oracle->kinds, name);
    if (kind) return *kind;
    kind = NEW(arena, HeaderKind);
    table_put(arena, &oracle->kinds, name, strlen(name), kind);
    if (is_torch_header(arena, oracle->extension, name)) return *kind = KIND_TORCH;
    bool is_familiar = !strpbrk(name, "./") || equal(name, "Python.h") ||
                       is_in_folders(arena, oracle->extension->toolkit.include_dirs, name) ||
                       is_file(absolute_path(arena, own_headers(oracle->task, "nvrtc"), name));
    return *kind = is_familiar ? KIND_FAMILIAR : KIND_OTHER;
}

static bool list_macros(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Question *question = context;
    const Oracle *oracle = question->oracle;
    const CudaToolkit *toolkit = &oracle->extension->toolkit;
    const char *folder = scratch_folder(task),
               *source = scratch_file(task, folder, "question.cpp", string_bytes(question->text));
    if (!source) return false;
    const char *output = arena_format(arena, "%s/macros.h", folder),
               *depfile = arena_format(arena, "%s/macros.d", folder);
    LoggedSource logged = logged_source(task, oracle->extension, NULL);
    CompilerRun run = {depfile, {0}, logged.installed_dirs, folder, {0}, note_compiler_start()};
    for (bool as_nvcc = oracle->is_cuda && *question->text;;
         as_nvcc = false) { // that way takes headers which wheels lack
        Strings command = header_command(task, oracle->extension, &oracle->flags->compiler, question->flags);
        ADD(arena, &command, "-E", "-dM", "-w", "-MD", "-MF", depfile, source, "-o", output);
        if (as_nvcc)
            ADD(arena, &command, "-D__CUDACC__", "-D__NVCC__",
                arena_format(arena, "-D__CUDACC_VER_MAJOR__=%d", toolkit->major),
                arena_format(arena, "-D__CUDACC_VER_MINOR__=%d", toolkit->minor), "-include", "cuda_runtime.h");
        if (make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product)) break;
        if (!as_nvcc || task->failure.status != KJIT_ERROR_COMPILE) return false;
    }
    task->failure = (Failure){0};
    record_compiler_inputs(task, &run, product);
    return true;
}

// The #define lines in force after the text, or NULL when it can't be preprocessed.
static const Bytes *listing_after(Oracle *oracle, const char *text, const char *name) {
    static const Bytes none;
    Task *task = oracle->task;
    const Bytes *known = table_get(&oracle->listings, text);
    if (known) return known->data ? known : NULL;
    Question question = {oracle, text, {0}};
    strings_extend(task->arena, &question.flags, oracle->flags->dialect);
    if (!*text && oracle->flags->optimised) ADD(task->arena, &question.flags, "-O1");
    KeyBuilder key;
    key_start(&key, "installed macros");
    key_add_headers(&key, oracle->extension, &oracle->flags->compiler, question.flags);
    key_add_number(&key, oracle->is_cuda);
    key_add(&key, text);
    Step step = {.key = key_finish(&key), .kind = "macros", .name = name, .make = list_macros, .context = &question};
    const CacheEntry *entry = step_run(task, &step);
    Bytes *listing = NEW(task->arena, Bytes);
    bool listed = entry && map_entry(task, entry, listing);
    if (listed && oracle->product)
        inherit_inputs(task->arena, oracle->product, json_object_get(entry->meta, "inputs"), (Strings){0});
    table_put(task->arena, &oracle->listings, text, strlen(text), listed ? listing : &none);
    return listed ? listing : NULL;
}

static const char *definition_in(Arena *arena, const Bytes *listing, const char *name) {
    const char *wanted = arena_format(arena, "#define %s", name), *end = listing->data + listing->size;
    size_t length = strlen(wanted);
    for (const char *at = listing->data; (at = memmem(at, (size_t)(end - at), wanted, length)); at += length) {
        if ((at > listing->data && at[-1] != '\n') || at + length >= end || !strchr(" (\n", at[length])) continue;
        const char *start = at + strlen("#define "), *stop = memchr(start, '\n', (size_t)(end - start));
        return arena_copy(arena, start, (size_t)((stop ? stop : end) - start));
    }
    return NULL;
}

// The include, after those of the user's macros that it may heed.
static const char *question_for(Oracle *oracle, Tokens so_far, const Token *include) {
    Arena *arena = oracle->task->arena;
    Text text = text_new(arena);
    bool heeds_all = kind_of(oracle, include->text) == KIND_OTHER;
    for (const Token *token = so_far.items; token < include; token++) {
        const char *name = token->kind == TOKEN_DEFINE ? defined_name(arena, token) : NULL;
        bool is_guard =
            name && ends_with(token->text, name) && !heeds_all && (strstr(name, "_H_") || strstr(name, "_CUH"));
        if (name && !is_guard && !starts_with(name, "__CUDA_NO_") && !equal(name, "TORCH_EXTENSION_NAME") &&
            (heeds_all || is_configuration_macro(name)))
            text_format(&text, "%s\n", token->text);
    }
    text_format(&text, "#include <%s>\n", include->text);
    return text.data;
}

// Preprocessing one of PyTorch's headers takes seconds, and the index can say that none of them defines a name.
static bool index_rules_out(Oracle *oracle, const char *header, const char *name) {
    if (kind_of(oracle, header) != KIND_TORCH ||
        (oracle->is_cuda && starts_with_any(name, "__CU __NV CUB_ THRUST_ _CCCL")))
        return false;
    if (!oracle->index.header && !load_index(oracle->task, oracle->extension, oracle->flags, "", &oracle->index))
        return false;
    return index_has(&oracle->index, KEY_FILE, header) && !index_declares(&oracle->index, name, IS_MACRO);
}

static MacroState look_up(Installed *installed, const char *name, Tokens so_far, const char **definition) {
    Oracle *oracle = (Oracle *)installed;
    Arena *arena = oracle->task->arena;
    const Bytes *listing = listing_after(oracle, "", "the compiler's own");
    if (listing && (*definition = definition_in(arena, listing, name))) return MACRO_DEFINED;
    if (listing && oracle->is_cuda) listing = listing_after(oracle, "#include <cuda_runtime.h>\n", "cuda_runtime.h");
    if (!listing) return MACRO_UNKNOWN;
    if ((*definition = definition_in(arena, listing, name))) return MACRO_DEFINED;
    EACH(token, so_far) {
        if (token->kind != TOKEN_INCLUDE || index_rules_out(oracle, token->text, name)) continue;
        if (!(listing = listing_after(oracle, question_for(oracle, so_far, token), token->text))) return MACRO_UNKNOWN;
        if ((*definition = definition_in(arena, listing, name))) return MACRO_DEFINED;
    }
    return MACRO_UNDEFINED;
}

static bool has_header(Installed *installed, const char *name) {
    Oracle *oracle = (Oracle *)installed;
    Arena *arena = oracle->task->arena;
    Strings folders = system_include_dirs(oracle->task, oracle->extension, true);
    if (oracle->is_cuda) strings_extend(arena, &folders, oracle->extension->toolkit.include_dirs);
    strings_extend(arena, &folders, oracle->flags->compiler.search_dirs);
    if (is_in_folders(arena, folders, name)) return true;
    EACH(folder, folders)
        oracle->product->is_transient |=
            !inputs_add_absent(oracle->product->inputs, absolute_path(arena, *folder, name));
    return false;
}

Installed *installed_headers(Task *task, const Extension *extension, const Source *source, Product *product) {
    Oracle *oracle = NEW(task->arena, Oracle);
    *oracle = (Oracle){{look_up, has_header}, task, extension, flags_of(extension, source), source->is_cuda, product};
    return &oracle->base;
}

Reason find_redefined_macro(Arena *arena, Installed *installed, Tokens tokens) {
    const Token *last_include = NULL;
    EACH(token, tokens) {
        if (token->kind == TOKEN_INCLUDE) last_include = token;
    }
    for (const Token *token = tokens.items; last_include && token < last_include; token++) {
        if (token->kind != TOKEN_DEFINE || !starts_with(token->text, "#define")) continue;
        const char *name = defined_name(arena, token), *own = token->text + strlen("#define "), *theirs;
        Tokens before = {tokens.items, (size_t)(token - tokens.items), 0};
        Tokens all = {tokens.items, (size_t)(last_include + 1 - tokens.items), 0};
        if (equal(own, name) || starts_with_any(name, "__CUDA_NO_ TORCH_EXTENSION_NAME TORCH_API_INCLUDE") ||
            installed->macro(installed, name, all, &theirs) != MACRO_DEFINED ||
            equal(replace_all(arena, own, " ", ""), replace_all(arena, theirs, " ", "")) ||
            installed->macro(installed, name, before, &theirs) == MACRO_DEFINED)
            continue;
        return (Reason){arena_format(arena, "a later header defines the macro %s too", name), token->file, token->line};
    }
    return (Reason){0};
}

typedef struct {
    const Extension *extension;
    bool is_cuda;
    const char *header;
} Preparation;

static bool prepare_one(Task *task, void *item) {
    const Preparation *preparation = item;
    Oracle *oracle =
        (Oracle *)installed_headers(task, preparation->extension, &(Source){.is_cuda = preparation->is_cuda}, NULL);
    const char *text =
        arena_format(task->arena, "#define TORCH_API_INCLUDE_EXTENSION_H 1\n#include <%s>\n", preparation->header);
    return listing_after(oracle, text, preparation->header) || task->failure.status == KJIT_ERROR_COMPILE;
}

bool prepare_installed_headers(Task *task, const Extension *extension, bool for_cuda, Strings headers) {
    const char *definition; // any question starts with the compiler's own macros
    look_up(installed_headers(task, extension, &(Source){.is_cuda = for_cuda}, NULL), "KJIT_UNDEFINED", (Tokens){0},
            &definition);
    LIST(Preparation) list = {0};
    EACH(header, headers) PUSH(task->arena, &list, (Preparation){extension, for_cuda, *header});
    return in_parallel(task, prepare_one, list.items, list.count, sizeof(Preparation));
}
