// Works out a product's inputs from the depfile of a compiler that doesn't say where else it looked.
#include "daemon/toolchain/compiler_inputs.h"

#include <elf.h>
#include <unistd.h>

#include "cache/inputs.h"
#include "daemon/build/folder_digest.h"
#include "daemon/support/table.h"
#include "daemon/syntax/token.h"
#include "daemon/toolchain/diagnostics.h"
#include "util/clock.h"

// What the C library, the kernel, PyTorch and CUDA put in a folder that other packages may use too.
static const char KNOWN_BEGINNINGS[] =
    "bits/ sys/ gnu/ linux/ asm/ asm-generic/ net/ netinet/ arpa/ rpc/ c++/ python3 "
    "torch/ ATen/ c10/ caffe2/ pybind11/ THC/ "
    "cccl/ cub/ thrust/ nv/ cuda/ crt/ cuda. cuda_ cudaTypedefs cuComplex cublas cusparse. cusolver curand cufft "
    "cooperative_groups "
    "sm_ device_ driver_ vector_ host_ surface_ texture_ builtin_types channel_descriptor library_types math_ mma.h";
static const char C_HEADERS[] =
    "alloca.h assert.h byteswap.h complex.h ctype.h dirent.h dlfcn.h endian.h errno.h execinfo.h fcntl.h features.h "
    "features-time64.h fenv.h inttypes.h langinfo.h libintl.h limits.h locale.h malloc.h math.h memory.h netdb.h "
    "pthread.h sched.h semaphore.h setjmp.h signal.h stdc-predef.h stdint.h stdio.h stdlib.h string.h strings.h "
    "syscall.h time.h uchar.h unistd.h wchar.h wctype.h";
static const char RUNTIME_LIBRARIES[] =
    "crt Scrt libgcc libstdc++. libc. libc_ libm. libm- libmvec. ld-linux libpthread. libdl. librt.";

enum { LARGEST_TRACKED_SHARED_OBJECT = 4 << 20 };

typedef struct {
    Task *task;
    const CompilerRun *run;
    Product *product;
    Strings user_dirs; // in which any name may be looked for
    Strings own_dirs;  // of the other user files, in which only a quoted name is
    Strings tests;     // __has_include, and the user's macros that stand for it
    Table tried;
} Recorder;

double note_compiler_start(void) {
    double now = wall_seconds();
    while (clock_seconds(CLOCK_REALTIME_COARSE) <= now) usleep(500); // files are stamped by the coarse clock
    return now;
}

Strings parse_depfile(Arena *arena, const char *text) {
    Strings paths = {0};
    const char *colon = strstr(text, ": ");
    Text path = text_new(arena);
    for (const char *at = colon ? colon + 1 : ""; *at; at++) {
        bool escaped = (*at == '\\' && (at[1] == ' ' || at[1] == '#' || at[1] == ':')) || (*at == '$' && at[1] == '$');
        bool continued = *at == '\\' && at[1] == '\n', separates = continued || *at == ' ' || *at == '\n';
        at += escaped || continued;
        if (!separates) text_add_bytes(&path, at, 1);
        if (path.size && (separates || !at[1])) {
            ADD(arena, &paths, path.data);
            path = text_new(arena);
        }
        if (*at == '\n' && !continued) break;
    }
    return paths;
}

// As against /usr/include, a conda prefix's include or a toolkit's.
static bool is_private_folder_of_headers(const char *folder) {
    if (strstr(folder, "/c++/") || strstr(folder, "/gcc/") || strstr(folder, "/clang/")) return true;
    return !ends_with(folder, "-linux-gnu") && (!ends_with(folder, "/include") || ends_with(folder, "/torch/include") ||
                                                ends_with(folder, "/kjit/include"));
}

static bool is_known_name(const char *name) {
    return starts_with_any(name, KNOWN_BEGINNINGS) || one_of(name, C_HEADERS);
}

bool counts_through_identity(const char *path, Strings installed_dirs) {
    EACH(folder, installed_dirs) {
        const char *name = path_below(path, *folder);
        if (name && (is_private_folder_of_headers(*folder) || is_known_name(name))) return true;
    }
    return false;
}

// c++/ has a folder for each version of GCC. The one in use is searched itself, and the others needn't count.
static bool is_known_but_for_gcc(const char *name) { return is_known_name(name) && !starts_with(name, "c++/"); }

static NameFilter *filter_for(const char *folder) {
    return is_private_folder_of_headers(folder) ? NULL : is_known_but_for_gcc;
}

static bool is_covered_by_another(Arena *arena, const char *folder, Strings folders) {
    EACH(outer, folders) {
        const char *name = path_below(folder, *outer);
        NameFilter *counts = filter_for(*outer);
        if (name && *name && !strstr(name, "..") && (!counts || counts(arena_format(arena, "%s/", name)))) return true;
    }
    return false;
}

const char *identity_with_headers(Task *task, const char *identity, Strings folders) {
    KeyBuilder key;
    key_start(&key, identity);
    EACH(folder, folders) {
        if (!is_covered_by_another(task->arena, *folder, folders) &&
            !key_add_folder(task, &key, *folder, filter_for(*folder)))
            return NULL;
    }
    return arena_format(task->arena, "%s", key_finish(&key).hex);
}

static bool changed_since_start(const Recorder *recorder, const char *path) {
    return input_changed_since(path, recorder->run->started);
}

static Bytes record_file(Recorder *recorder, const char *path) {
    Bytes text = {"", 0};
    if (!arena_read_file(recorder->task->arena, path, MAX_INPUT_BYTES, &text) || changed_since_start(recorder, path) ||
        !inputs_add_file(recorder->product->inputs, path, text))
        recorder->product->is_transient = true;
    return text;
}

// Records the first part of folder/name that is missing. One absent folder stands for all that could be in it.
// Returns whether the file is there.
static bool record_gap(Recorder *recorder, const char *folder, const char *name, bool presence_matters) {
    Arena *arena = recorder->task->arena;
    for (const char *end = name;; end++) {
        end = strchrnul(end, '/');
        const char *path = arena_format(arena, "%s/%.*s", folder, (int)(end - name) + (*end == '/'), name);
        static const char present = 1, absent = 0;
        const char *known = table_get(&recorder->tried, path);
        if (!known) {
            known = (*end ? is_folder(path) : is_file(path)) ? &present : &absent;
            table_put(arena, &recorder->tried, path, strlen(path), known);
            if (*known ? !*end && changed_since_start(recorder, path)
                       : !inputs_add_absent(recorder->product->inputs, path))
                recorder->product->is_transient = true;
        }
        if (*known && !*end && presence_matters) record_file(recorder, path);
        if (!*known || !*end) return *known;
    }
}

static void record_gaps(Recorder *recorder, const char *name, bool presence_matters) {
    if (*name == '/')
        record_gap(recorder, "", name + 1, presence_matters);
    else
        EACH(folder, recorder->user_dirs) record_gap(recorder, *folder, name, presence_matters);
}

// A file's own folder is searched for the names that it quotes. Recording only those keeps a library of a thousand
// headers in a hundred folders from giving a hundred thousand paths. False if a macro may give a name.
static bool record_quoted_includes(Recorder *recorder, const char *folder, Bytes text) {
    Arena *arena = recorder->task->arena;
    const char *end = text.data + text.size;
    for (char *at = text.data; (at = memchr(at, '#', (size_t)(end - at)));) {
        at++;
        Lexer lexer = lexer_start(arena, (Bytes){at, (size_t)(end - at)}, "");
        Token directive = lexer_next(&lexer);
        if (!is_any(&directive, "include include_next import")) continue;
        Token name = lexer_next(&lexer);
        if (!name.length || !strchr("<\"", *name.text)) return false;
        if (*name.text == '"' && name.length > 2 && name.text[1] != '/')
            record_gap(recorder, folder, arena_copy(arena, name.text + 1, name.length - 2), false);
    }
    return !memmem(text.data, text.size, "%:", 2) && !memmem(text.data, text.size, "?\?=", 3); // other ways to write #
}

static bool mentions_test(const Recorder *recorder, Bytes text) {
    EACH(test, recorder->tests) {
        if (text.size && memmem(text.data, text.size, *test, strlen(*test))) return true;
    }
    return false;
}

static bool is_test(const Recorder *recorder, const Token *token) {
    EACH(test, recorder->tests) {
        if (is(token, *test)) return true;
    }
    return false;
}

// At the word `define` of "#define HAS(name) __has_include(name)", as fmt, Boost and CCCL have it.
static bool defines_wrapper(const Token *define) {
    static const char *const shape[] = {"define", NULL, "(", NULL, ")", "__has_include", "(", NULL, ")"};
    for (size_t i = 0; i < COUNT(shape); i++)
        if (shape[i] ? !is(define + i, shape[i]) : define[i].kind != TOKEN_NAME) return false;
    return same_text(define + 3, define + 7);
}

static void find_wrappers(Recorder *recorder, Bytes text) {
    if (!mentions_test(recorder, text)) return;
    Arena *arena = recorder->task->arena;
    Tokens tokens = tokenize(arena, text, "");
    EACH(token, tokens) {
        if (defines_wrapper(token) && !is_test(recorder, token + 1))
            ADD(arena, &recorder->tests, token_string(arena, token + 1));
    }
}

static void record_existence_tests(Recorder *recorder, Bytes text) {
    if (!mentions_test(recorder, text)) return;
    Arena *arena = recorder->task->arena;
    Tokens tokens = tokenize(arena, text, "");
    EACH(token, tokens) {
        if (is(token, "define") && token > tokens.items && is(token - 1, "#") && is_test(recorder, token + 1)) {
            token += defines_wrapper(token) ? 6 : 1; // past the parameter, which is no operand
            continue;
        }
        if (!is_test(recorder, token) || !is(token + 1, "(")) continue;
        const char *operand = spell(arena, token + 2, closing_bracket(token + 1));
        if (strlen(operand) <= 2 || !strchr("<\"", *operand)) {
            recorder->product->is_transient = true;
            continue;
        }
        const char *name = arena_copy(arena, operand + 1, strlen(operand) - 2);
        record_gaps(recorder, name, true);
        if (*operand == '"' && *name != '/')
            EACH(folder, recorder->own_dirs) record_gap(recorder, *folder, name, true);
    }
}

static bool has_word_at(const char *at, const char *end, const char *directive) {
    return (size_t)(end - at) >= strlen(directive) && !strncasecmp(at, directive, strlen(directive));
}

// In C++, the quote after .include may be escaped, and so may a tab before it.
bool names_assembler_input(Bytes text) {
    if (!text.size) return false;
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memchr(at, '.', (size_t)(end - at))); at++) {
        if (has_word_at(at, end, ".incbin")) return true;
        if (!has_word_at(at, end, ".include")) continue;
        const char *next = at + strlen(".include");
        while (next < end && strchr(" \t\\t", *next)) next++;
        if (next < end && *next == '"') return true;
    }
    return false;
}

// asm(".incbin \"weights.bin\"")
static void record_assembler_inputs(Recorder *recorder) {
    Task *task = recorder->task;
    const char *depfile = recorder->run->assembler_depfile;
    Bytes rule;
    if (!depfile || !arena_read_file(task->arena, depfile, MAX_INPUT_BYTES, &rule)) {
        recorder->product->is_transient = true;
        return;
    }
    Strings paths = parse_depfile(task->arena, rule.data);
    EACH(name, paths) { // it also lists its own input and the source's bare name, which are gone or elsewhere
        const char *path = client_path(task, *name);
        if (is_file(path) && !path_below(path, recorder->run->generated_dir)) record_file(recorder, path);
    }
}

static void record_shadows(Recorder *recorder, const char *path, Strings search_dirs) {
    EACH(folder, search_dirs) {
        const char *name = path_below(path, *folder);
        if (name) record_gaps(recorder, name, false);
    }
}

void record_compiler_inputs(Task *task, const CompilerRun *run, Product *product) {
    Arena *arena = task->arena;
    Recorder recorder = {.task = task, .run = run, .product = product};
    Bytes rule;
    if (!arena_read_file(arena, run->depfile, MAX_INPUT_BYTES, &rule)) {
        product->is_transient = true;
        return;
    }
    Strings paths = parse_depfile(arena, rule.data), user_files = {0};
    LIST(Bytes) texts = {0};
    PUSH(arena, &texts, run->source);
    strings_extend(arena, &recorder.user_dirs, run->user_dirs);
    ADD(arena, &recorder.tests, "__has_include", "__has_include_next");
    EACH(path, paths) {
        *path = client_path(task, *path);
        if (counts_through_identity(*path, run->installed_dirs) || path_below(*path, run->generated_dir)) continue;
        ADD(arena, &user_files, *path);
        Bytes text = record_file(&recorder, *path);
        PUSH(arena, &texts, text);
        if (is_below_any(*path, run->installed_dirs)) continue;
        const char *folder = folder_of(arena, *path);
        bool is_understood = is_below_any(*path, run->user_dirs) && record_quoted_includes(&recorder, folder, text);
        Strings *folders = is_understood ? &recorder.own_dirs : &recorder.user_dirs;
        if (!strings_contain(*folders, folder)) ADD(arena, folders, folder);
    }
    bool has_assembler_inputs = false;
    EACH(text, texts) find_wrappers(&recorder, *text);
    EACH(text, texts) {
        has_assembler_inputs |= names_assembler_input(*text);
        record_existence_tests(&recorder, *text);
    }
    EACH(path, user_files) record_shadows(&recorder, *path, recorder.user_dirs);
    EACH(path, paths) record_shadows(&recorder, *path, run->installed_dirs);
    if (has_assembler_inputs) record_assembler_inputs(&recorder);
}

const char *find_shadowing_file(Task *task, Strings folders, Strings names, Product *product) {
    Recorder recorder = {.task = task, .run = &(CompilerRun){.started = wall_seconds()}, .product = product};
    EACH(folder, folders) {
        EACH(name, names) {
            if (record_gap(&recorder, *folder, *name, false)) return absolute_path(task->arena, *folder, *name);
        }
    }
    return NULL;
}

// Nothing of a shared object is copied but its name and its symbols' versions, so a large one is not worth hashing at
// every load. A thin archive's members are files that no linker lists in the same way.
static void record_library(Recorder *recorder, const char *path) {
    Slice file;
    Elf64_Ehdr header = {0};
    if (open_slice(path, &file)) {
        bool is_shared = read_at(file.fd, &header, sizeof header, 0) && !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
                         header.e_type == ET_DYN;
        close(file.fd);
        if (is_shared && file.size > LARGEST_TRACKED_SHARED_OBJECT) return;
    }
    if (starts_with(record_file(recorder, path).data, "!<thin>")) recorder->product->is_transient = true;
}

// "attempt to open PATH succeeded" from ld and gold, and "ld.lld: PATH" from lld.
void record_linker_inputs(Task *task, const char *log, Strings own_dirs, double started, Product *product) {
    static const char attempt[] = "ttempt to open ", lld[] = "ld.lld: ";
    Arena *arena = task->arena;
    Recorder recorder = {.task = task, .run = &(CompilerRun){.started = started}, .product = product};
    Strings lines = strings_split(arena, log, '\n');
    bool lists_any = false;
    EACH(line, lines) {
        const char *start = strstr(*line, attempt), *end = start ? strrchr(start, ' ') : strchr(*line, '\0');
        start = start ? start + strlen(attempt) : starts_with(*line, lld) ? *line + strlen(lld) : NULL;
        if (!start || end <= start) continue;
        lists_any = true;
        const char *path = client_path(task, arena_copy(arena, start, (size_t)(end - start)));
        if (is_below_any(path, own_dirs) || starts_with_any(base_name(path), RUNTIME_LIBRARIES) ||
            table_get(&recorder.tried, path))
            continue;
        table_add(arena, &recorder.tried, path);
        if (is_file(path))
            record_library(&recorder, path);
        else if (!inputs_add_absent(product->inputs, path) || !equal(end, " failed"))
            product->is_transient |= *end != '\0';
    }
    product->is_transient |= !lists_any;
}
