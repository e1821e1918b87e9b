// Most questions are about names that no installed header has, such as include guards, and the headers' surveys settle
// those. The rest go to the real preprocessor, which is given the source's own installed includes, in their order, with
// those of the user's macros that they may heed. It lists the macros that are then in force.
#include "daemon/compile/headers/installed_macros.h"

#include "cache/inputs.h"
#include "daemon/compile/headers/header_survey.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/compile/spec/installed_dirs.h"
#include "daemon/support/table.h"

typedef struct {
    Token directive;
    HeaderSurvey survey;
    size_t macros_before; // how many of the user's directives precede it
} Include;

typedef struct {
    Token directive; // a #define or #undef
    const char *name;
} OwnMacro;

typedef struct {
    Installed base; // first, so that its pointer leads here
    Task *task;
    const Project *project;
    const HostFlags *flags;
    Strings pass_macros;
    Product *product;
    LIST(Include) includes; // each once; in nvcc's passes the first is cuda_runtime.h
    LIST(OwnMacro) macros;
    Table included, latest_macros; // the latter has each name's place in `macros`, plus one
    Table listings;                // by the text that was preprocessed
    Table answers;                 // by name, since the latest include
} Oracle;

typedef struct {
    const Oracle *oracle;
    const char *text;
    Strings flags;
} Question;

static const char UNDEFINED[] = "";

bool is_torch_header(Arena *arena, const Project *project, const char *name) {
    return starts_with_any(name, "torch/ ATen/ c10/ caffe2/ THC/ pybind11/") &&
           is_in_folders(arena, project->torch.include_dirs, name);
}

static bool list_macros(Task *task, void *context, Product *product) {
    Arena *arena = task->arena;
    const Question *question = context;
    const Oracle *oracle = question->oracle;
    const char *folder = scratch_folder(task),
               *source = scratch_file(task, folder, "question.cpp", string_bytes(question->text));
    if (!source) return false;
    const char *output = arena_format(arena, "%s/macros.h", folder),
               *depfile = arena_format(arena, "%s/macros.d", folder);
    LoggedSource logged = logged_source(task, oracle->project, NULL);
    CompilerRun run = {depfile, {0}, logged.installed_dirs, folder, {0}, note_compiler_start()};
    Strings command = header_command(task, oracle->project, &oracle->flags->compiler, question->flags);
    ADD(arena, &command, "-E", "-dM", "-w", "-MD", "-MF", depfile, source, "-o", output);
    if (!make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product)) return false;
    record_compiler_inputs(task, &run, product);
    return true;
}

static unsigned uses_in(const Oracle *oracle, size_t first, size_t end, const char *name, size_t length) {
    unsigned uses = 0;
    for (size_t i = first; i < end; i++) uses |= surveyed_uses(&oracle->includes.items[i].survey, name, length);
    return uses;
}

static const char *question_about(const Oracle *oracle, size_t include_count) {
    Text text = text_new(oracle->task->arena);
    size_t next = 0;
    for (size_t i = 0; i < include_count; i++) {
        const Include *include = &oracle->includes.items[i];
        for (; next < include->macros_before; next++) {
            const OwnMacro *macro = &oracle->macros.items[next];
            if (uses_in(oracle, i, include_count, macro->name, strlen(macro->name)) &&
                !equal(macro->name, "TORCH_EXTENSION_NAME"))
                text_format(&text, "%s\n", macro->directive.text);
        }
        text_format(&text, "#include <%s>\n", include->directive.text);
    }
    return text.data;
}

static const CacheEntry *ask(Oracle *oracle, const char *text, bool as_nvcc) {
    Task *task = oracle->task;
    Question question = {oracle, text, preprocessing_flags(task->arena, oracle->flags)};
    bool has_level = false;
    EACH(flag, question.flags) has_level |= starts_with(*flag, "-O");
    if (oracle->flags->optimised && !has_level) ADD(task->arena, &question.flags, "-O1");
    EACH(macro, oracle->pass_macros) {
        if (as_nvcc || !starts_with(*macro, "-D__CUDACC__")) ADD(task->arena, &question.flags, *macro);
    }
    KeyBuilder key;
    key_start(&key, "installed macros");
    key_add_headers(&key, oracle->project, &oracle->flags->compiler, question.flags);
    key_add(&key, text);
    Step step = {.key = key_finish(&key),
                 .kind = "macros",
                 .name = "installed macros",
                 .make = list_macros,
                 .context = &question};
    return step_run(task, &step);
}

// The #define lines in force after the text, or NULL when it can't be preprocessed.
static const Bytes *listing_after(Oracle *oracle, const char *text) {
    Task *task = oracle->task;
    Bytes *listing = table_get(&oracle->listings, text);
    if (listing) return listing;
    const CacheEntry *entry = ask(oracle, text, true);
    // As nvcc reads them, CUDA's headers need others that PyTorch's wheels lack.
    if (!entry && oracle->pass_macros.count && !oracle->project->nvcc && task->failure.status == KJIT_ERROR_COMPILE)
        entry = ask(oracle, text, false);
    listing = NEW(task->arena, Bytes);
    if (!entry || !map_entry(task, entry, listing)) return NULL;
    task->failure = (Failure){0};
    if (oracle->product)
        inherit_inputs(task->arena, oracle->product, json_object_get(entry->meta, "inputs"), (Strings){0});
    table_put(task->arena, &oracle->listings, text, strlen(text), listing);
    return listing;
}

// What follows "#define ", UNDEFINED, or NULL when that can't be found out.
static const char *definition_after_text(Oracle *oracle, const char *text, const char *name) {
    Arena *arena = oracle->task->arena;
    const Bytes *listing = listing_after(oracle, text);
    if (!listing) return NULL;
    const char *wanted = arena_format(arena, "#define %s", name), *end = listing->data + listing->size;
    size_t length = strlen(wanted);
    for (const char *at = listing->data; (at = memmem(at, (size_t)(end - at), wanted, length)); at += length) {
        if ((at > listing->data && at[-1] != '\n') || at + length >= end || !strchr(" (\n", at[length])) continue;
        const char *start = at + strlen("#define "), *stop = memchr(start, '\n', (size_t)(end - start));
        return arena_copy(arena, start, (size_t)((stop ? stop : end) - start));
    }
    return UNDEFINED;
}

static const char *definition_after(Oracle *oracle, size_t include_count, const char *name) {
    return definition_after_text(oracle, question_about(oracle, include_count), name);
}

static bool is_third_partys(const Oracle *oracle, const Include *include) {
    Arena *arena = oracle->task->arena;
    const char *header = include->directive.text;
    return strpbrk(header, "./") && !is_torch_header(arena, oracle->project, header) &&
           !starts_with_any(header, "Python.h cudnn nccl") &&
           !is_in_folders(arena, oracle->project->cuda_include_dirs, header);
}

// Short lists of includes are asked about first, as they are the likeliest to have been asked about before.
static const char *find_definition(Oracle *oracle, size_t include_count, const char *name) {
    size_t unasked = oracle->pass_macros.count ? 1 : 0, first_definer = 0, last_definer = 0, last_undefiner = unasked;
    // Many a header has "#undef max", which changes nothing where none defines it.
    if (!(uses_in(oracle, unasked, include_count, name, strlen(name)) & USE_DEFINES) &&
        definition_after(oracle, unasked, name) == UNDEFINED)
        return UNDEFINED;
    for (size_t i = unasked; i < include_count; i++) {
        unsigned uses = uses_in(oracle, i, i + 1, name, strlen(name));
        if (uses & USE_UNDEFINES) last_undefiner = i + 1, first_definer = last_definer = 0;
        if (!(uses & USE_DEFINES)) continue;
        last_definer = i + 1;
        if (!first_definer) first_definer = i + 1;
    }
    const char *definition = definition_after(oracle, last_undefiner, name);
    if (definition == UNDEFINED && first_definer) definition = definition_after(oracle, first_definer, name);
    if (definition == UNDEFINED && last_definer) definition = definition_after(oracle, last_definer, name);
    return definition;
}

static MacroState state_of(const char *definition) {
    return !definition ? MACRO_UNKNOWN : definition == UNDEFINED ? MACRO_UNDEFINED : MACRO_DEFINED;
}

static bool add_include(Oracle *oracle, Token directive) {
    Include include = {.directive = directive, .macros_before = oracle->macros.count};
    if (!survey_header(oracle->task, oracle->project, oracle->flags, directive.text, oracle->product, &include.survey))
        return false;
    PUSH(oracle->task->arena, &oracle->includes, include);
    table_add(oracle->task->arena, &oracle->included, directive.text);
    oracle->answers = (Table){0};
    return true;
}

// nvcc includes this after the command line's macros, and before the source.
static bool start_source(Oracle *oracle) {
    Token place = {.file = "<command-line>"};
    return !oracle->pass_macros.count || oracle->includes.count ||
           add_include(oracle, include_at(&place, "cuda_runtime.h"));
}

static MacroState look_up(Installed *installed, const char *name, const char **definition) {
    Oracle *oracle = (Oracle *)installed;
    if (!start_source(oracle) || is_cancelled(oracle->task)) return MACRO_UNKNOWN;
    if ((*definition = table_get(&oracle->answers, name))) return state_of(*definition);
    *definition = find_definition(oracle, oracle->includes.count, name);
    table_put(oracle->task->arena, &oracle->answers, name, strlen(name), *definition);
    return state_of(*definition);
}

static unsigned uses_of(Installed *installed, const Token *name) {
    Oracle *oracle = (Oracle *)installed;
    if (!start_source(oracle)) return USE_DEFINES | USE_QUOTES_ARGUMENTS;
    return uses_in(oracle, 0, oracle->includes.count, name->text, name->length);
}

static Strings definitions_of(Installed *installed, const char *name) {
    Oracle *oracle = (Oracle *)installed;
    Arena *arena = oracle->task->arena;
    Strings all = {0};
    EACH(include, oracle->includes) {
        Strings more = surveyed_definitions(arena, &include->survey, name);
        EACH(definition, more) {
            if (!strings_contain(all, *definition)) ADD(arena, &all, *definition);
        }
    }
    return all;
}

static bool is_defined_by_user(const Oracle *oracle, const char *name) {
    size_t place = (size_t)table_get(&oracle->latest_macros, name);
    return place && starts_with(oracle->macros.items[place - 1].directive.text, "#define");
}

// A survey follows a computed include by the definitions that it has seen itself. With any other, as from
// -DEIGEN_MATRIX_PLUGIN='"mine.h"', the include may lead to a header that nobody has surveyed.
static Reason check_computed_includes(Oracle *oracle, const Include *include) {
    Arena *arena = oracle->task->arena;
    const char *culprit = include->survey.unfollowed;
    Strings words = strings_split(arena, include->survey.naming_words, '\n');
    EACH(word, words) {
        size_t surveyed = surveyed_definitions(arena, &include->survey, *word).count;
        if (is_defined_by_user(oracle, *word) || definitions_of(&oracle->base, *word).count > surveyed) culprit = *word;
    }
    if (!*culprit) return (Reason){0};
    return because_of(&include->directive, arena_format(arena, "<%s> includes a header that is named by %s",
                                                        include->directive.text, culprit));
}

static bool is_unchanged(Arena *arena, const OwnMacro *macro, const char *definition) {
    if (starts_with(macro->directive.text, "#undef")) return definition == UNDEFINED;
    const char *own = macro->directive.text + strlen("#define ");
    return equal(replace_all(arena, own, " ", ""), replace_all(arena, definition, " ", ""));
}

// Many builds give libstdc++'s ABI, which it settles once, in a header that nearly all others include. Unless some
// header has a second definition, one short question does for every include.
static const char *definition_now(Oracle *oracle, const OwnMacro *macro) {
    if (!equal(macro->name, "_GLIBCXX_USE_CXX11_ABI") || definitions_of(&oracle->base, macro->name).count != 1)
        return definition_after(oracle, oracle->includes.count, macro->name);
    const char *text = arena_format(oracle->task->arena, "%s\n#include <cstddef>\n", macro->directive.text);
    return definition_after_text(oracle, text, macro->name);
}

// #define max(a, b) ...
// #include <algorithm>
static Reason check_own_macros_survive(Oracle *oracle) {
    Arena *arena = oracle->task->arena;
    size_t count = oracle->includes.count;
    EACH(macro, oracle->macros) {
        unsigned uses = uses_in(oracle, count - 1, count, macro->name, strlen(macro->name));
        bool is_latest =
            (size_t)table_get(&oracle->latest_macros, macro->name) == (size_t)(macro - oracle->macros.items) + 1;
        if (!is_latest || !(uses & (USE_DEFINES | USE_UNDEFINES))) continue;
        const char *definition = definition_now(oracle, macro);
        if (definition && is_unchanged(arena, macro, definition)) continue;
        return because_of(&macro->directive,
                          arena_format(arena,
                                       definition == UNDEFINED ? "a later header undefines the macro %s"
                                                               : "a later header defines the macro %s too",
                                       macro->name));
    }
    return (Reason){0};
}

static Reason note(Installed *installed, const Token *directive) {
    Oracle *oracle = (Oracle *)installed;
    Arena *arena = oracle->task->arena;
    if (is_cancelled(oracle->task) || (!equal(directive->file, "<command-line>") && !start_source(oracle)))
        return because_of(directive, "preprocessing was given up");
    if (directive->kind == TOKEN_DEFINE) {
        const char *name = defined_name(arena, directive);
        PUSH(arena, &oracle->macros, (OwnMacro){*directive, name});
        table_put(arena, &oracle->latest_macros, name, strlen(name), (void *)oracle->macros.count);
    }
    if (directive->kind != TOKEN_INCLUDE || table_get(&oracle->included, directive->text)) return (Reason){0};
    if (!add_include(oracle, *directive)) return because_of(directive, "an installed header can't be read");
    Reason reason = check_computed_includes(oracle, &oracle->includes.items[oracle->includes.count - 1]);
    return reason.why ? reason : check_own_macros_survive(oracle);
}

static bool has_header(Installed *installed, const char *name) {
    Oracle *oracle = (Oracle *)installed;
    Arena *arena = oracle->task->arena;
    Strings folders = system_include_dirs(oracle->task, oracle->project, true);
    if (oracle->pass_macros.count) strings_extend(arena, &folders, oracle->project->cuda_include_dirs);
    strings_extend(arena, &folders, oracle->flags->compiler.search_dirs);
    if (is_in_folders(arena, folders, name)) return true;
    EACH(folder, folders)
        oracle->product->is_transient |=
            !inputs_add_absent(oracle->product->inputs, absolute_path(arena, *folder, name));
    return false;
}

Installed *installed_headers(Task *task, const Project *project, const HostFlags *flags, Strings pass_macros,
                             Product *product) {
    Oracle *oracle = NEW(task->arena, Oracle);
    *oracle =
        (Oracle){{note, look_up, uses_of, has_header, definitions_of}, task, project, flags, pass_macros, product};
    return &oracle->base;
}

MacroState guard_after_include(Installed *installed, const char *header, const char *name) {
    Oracle *oracle = (Oracle *)installed;
    size_t count = 0;
    while (count < oracle->includes.count && !equal(oracle->includes.items[count++].directive.text, header)) continue;
    bool may_be_defined = uses_in(oracle, 0, count, name, strlen(name)) & USE_DEFINES;
    return may_be_defined ? state_of(definition_after(oracle, count, name)) : MACRO_UNDEFINED;
}

const char *installed_directives(Installed *installed) {
    const Oracle *oracle = (Oracle *)installed;
    return question_about(oracle, oracle->includes.count);
}

bool includes_reach(Installed *installed, const char *header) {
    EACH(include, ((Oracle *)installed)->includes) {
        if (survey_reaches(&include->survey, header)) return true;
    }
    return false;
}

static bool tests(const Include *include, const char *name) {
    return surveyed_uses(&include->survey, name, strlen(name)) & USE_TESTS;
}

// The C library's own tests are about types that nvcc lacks, such as __float128.
Reason find_header_that_tests_for_nvcc(Installed *installed) {
    const Oracle *oracle = (Oracle *)installed;
    Arena *arena = oracle->task->arena;
    EACH(include, oracle->includes) {
        const char *header = include->directive.text;
        if (!tests(include, "__CUDACC__") && !tests(include, "__NVCC__")) continue;
        if (is_third_partys(oracle, include) && strchr(header, '/') && !starts_with_any(header, "sys/ bits/ ext/"))
            return because_of(&include->directive,
                              arena_format(arena, "<%s> asks whether nvcc is compiling it", header));
    }
    return (Reason){0};
}

static const char *first_real_path(Arena *arena, Strings folders, const char *name) {
    EACH(folder, folders) {
        const char *path = real_path(arena, absolute_path(arena, *folder, name));
        if (path) return path;
    }
    return NULL;
}

// In conda, clang's own omp.h is a link to the one in the environment's include folder, which Python's flags name.
static bool is_the_installed_one(Arena *arena, const HostFlags *flags, const char *name) {
    const char *late = first_real_path(arena, flags->late_dirs, name);
    const char *installed = late ? first_real_path(arena, flags->compiler.installed_dirs, name) : NULL;
    return installed && equal(late, installed);
}

Reason find_shadowed_header(Installed *installed) {
    Oracle *oracle = (Oracle *)installed;
    Task *task = oracle->task;
    Arena *arena = task->arena;
    const HostFlags *flags = oracle->flags;
    if (!flags->include_dirs.count && !flags->late_dirs.count) return (Reason){0};
    Strings earlier = system_include_dirs(task, oracle->project, false);
    Table seen = {0};
    EACH(include, oracle->includes) {
        Strings all = strings_split(arena, include->survey.names, '\n'), names = {0};
        EACH(name, all) {
            if (!table_get(&seen, *name)) ADD(arena, &names, *name);
            table_add(arena, &seen, *name);
        }
        const char *path = find_shadowing_file(task, flags->include_dirs, names, oracle->product);
        Strings standard = {0};
        EACH(name, names) {
            if (flags->late_dirs.count && !is_in_folders(arena, earlier, *name) &&
                !is_the_installed_one(arena, flags, *name))
                ADD(arena, &standard, *name);
        }
        if (!path) path = find_shadowing_file(task, flags->late_dirs, standard, oracle->product);
        if (path)
            return because_of(&include->directive,
                              arena_format(arena, "<%s> may include %s in place of an installed header",
                                           include->directive.text, path));
    }
    return (Reason){0};
}
