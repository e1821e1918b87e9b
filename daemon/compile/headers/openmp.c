// The flag defines two macros, and makes the compiler obey OpenMP's pragmas and attributes. The real preprocessor shows
// whether installed headers heed the macros, and its output whether they have such a pragma.
#include "daemon/compile/headers/openmp.h"

#include <ctype.h>

#include "daemon/compile/headers/installed_macros.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/host_flags.h"

static const char FLAG[] = "-fopenmp", START[] = "kjit_start";

typedef struct {
    const Project *project;
    const HostFlags *flags; // without the flag
    const char *text;
} Question;

static bool is_name_character(char c) { return isalnum((unsigned char)c) || c == '_'; }

static bool has_word(const char *text, const char *end, const char *word) {
    size_t length = strlen(word);
    for (const char *at = text; (at = memmem(at, (size_t)(end - at), word, length)); at += length)
        if ((at == text || !is_name_character(at[-1])) && (at + length == end || !is_name_character(at[length])))
            return true;
    return false;
}

static bool line_starts(const char *line, const char *end, const char *start) {
    return (size_t)(end - line) >= strlen(start) && !memcmp(line, start, strlen(start));
}

// libstdc++ always defines macros such as _PSTL_PRAGMA_SIMD, which count only where they are used, and Python always
// defines _REENTRANT.
static bool mentions_openmp(const char *text, size_t length) {
    for (const char *line = text, *end; line < text + length; line = end + 1) {
        if (!(end = memchr(line, '\n', (size_t)(text + length - line)))) end = text + length;
        if (line_starts(line, end, "#define _PSTL_") || line_starts(line, end, "#define _REENTRANT ")) continue;
        if (has_word(line, end, "omp") || has_word(line, end, "_OPENMP") || has_word(line, end, "_REENTRANT") ||
            memmem(line, (size_t)(end - line), "_PSTL_", strlen("_PSTL_")))
            return true;
    }
    return false;
}

// What follows the compiler's own macros.
static bool preprocess_with(Task *task, const Question *question, const char *flag, Product *product, Bytes *out) {
    Arena *arena = task->arena;
    const char *folder = scratch_folder(task), *text = arena_format(arena, "%s\n%s", START, question->text);
    const char *source = scratch_file(task, folder, "question.cpp", string_bytes(text));
    if (!source) return false;
    const char *output = arena_format(arena, "%s/answer.ii", folder),
               *depfile = arena_format(arena, "%s/answer.d", folder);
    LoggedSource logged = logged_source(task, question->project, NULL);
    CompilerRun run = {depfile, {0}, logged.installed_dirs, folder, {0}, note_compiler_start()};
    Strings command = header_command(task, question->project, &question->flags->compiler, question->flags->dialect);
    ADD(arena, &command, question->flags->optimised ? "-O1" : "-O0", "-E", "-P", "-dD", "-w", "-MD", "-MF", depfile,
        source, "-o", output, flag);
    if (!make_output(task, &logged, command, SMALL_JOB_MEGABYTES, output, product)) return false;
    record_compiler_inputs(task, &run, product);
    Bytes all = product->payload;
    char *start = memmem(all.data, all.size, START, strlen(START));
    *out = start ? (Bytes){start, all.size - (size_t)(start - all.data)} : all;
    return true;
}

static bool compare(Task *task, void *context, Product *product) {
    Bytes with, without;
    if (!preprocess_with(task, context, FLAG, product, &with) ||
        !preprocess_with(task, context, NULL, product, &without))
        return false;
    bool matters = with.size != without.size || memcmp(with.data, without.data, with.size) != 0 ||
                   mentions_openmp(with.data, with.size);
    json_object_set_new(product->meta, "matters", json_boolean(matters));
    product->payload = string_bytes("");
    return true;
}

// Also true of a text that can't be preprocessed by itself.
static bool matters_to(Task *task, Question question) {
    KeyBuilder key;
    key_start(&key, "use of OpenMP");
    key_add_headers(&key, question.project, &question.flags->compiler, question.flags->dialect);
    key_add_number(&key, question.flags->optimised);
    key_add(&key, question.text);
    Step step = {
        .key = key_finish(&key), .kind = "macros", .name = "use of OpenMP", .make = compare, .context = &question};
    const CacheEntry *entry = step_run(task, &step);
    if (!entry && task->failure.status == KJIT_ERROR_COMPILE) task->failure = (Failure){0};
    return !entry || get_flag(entry->meta, "matters");
}

// The includes that follow the core, with the source's macros that come before them.
static const char *later_directives(Arena *arena, const char *excerpt, Tokens source) {
    Text text = text_new(arena);
    for (const char *line = excerpt; starts_with(line, "#include "); line += strcspn(line, "\n") + 1)
        text_format(&text, "%.*s\n", (int)strcspn(line, "\n"), line);
    size_t size = text.size;
    EACH(token, source) {
        if (token->kind == TOKEN_DEFINE && !starts_with(token->text, "#define TORCH_EXTENSION_NAME "))
            text_format(&text, "%s\n", token->text);
        if (token->kind != TOKEN_INCLUDE) continue;
        text_format(&text, "#include <%s>\n", token->text);
        size = text.size;
    }
    return arena_copy(arena, text.data, size);
}

bool drop_unused_openmp(Task *task, Precompiled *header, const char *excerpt, Tokens source) {
    Arena *arena = task->arena;
    if (!strings_contain(header->flags->dialect, FLAG) || mentions_openmp(excerpt, strlen(excerpt))) return true;
    EACH(token, source) {
        if (token->length && mentions_openmp(token->text, token->length)) return true;
    }
    HostFlags *flags = NEW(arena, HostFlags);
    *flags = *header->flags;
    flags->dialect = (Strings){0};
    EACH(flag, header->flags->dialect) {
        if (!equal(*flag, FLAG)) ADD(arena, &flags->dialect, *flag);
    }
    Precompiled plain = *header;
    plain.flags = flags;
    if (!is_common(&plain)) return true;
    const char *later = later_directives(arena, excerpt, source);
    const char *core = arena_format(arena, "%s%s", header->text, header->layer ? header->layer : "");
    if (!matters_to(task, (Question){header->project, flags, core}) &&
        !matters_to(task, (Question){header->project, flags, later}))
        *header = plain;
    return !task->failure.status;
}
