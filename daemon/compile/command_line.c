#include "daemon/compile/command_line.h"

#include <stdlib.h>

#include "daemon/build/process.h"
#include "daemon/compile/flags.h"

enum { LARGEST_OPTION_FILE = 1 << 20 };

static const char BLANKS[] = " \t\r\n";
static const char CPP_SUFFIXES[] = ".cpp .cc .cxx .c++ .C";

static const struct {
    const char *flags, *suffix;
} NVCC_MODES[] = {{"-c --compile -dc --device-c -dw --device-w", ".o"},
                  {"-cubin --cubin", ".cubin"},
                  {"-ptx --ptx", ".ptx"},
                  {"-fatbin --fatbin", ".fatbin"}};

typedef struct {
    Task *task;
    Compilation shared;   // all but a source and its output
    const char *suffix;   // of the output; NULL for a link
    const char *language; // of the latest -x
    bool wants_depfile, has_threads;
    Strings sources;
    Strings link; // all but the output and -x
} Reader;

static const char *suffix_of(const char *path) {
    const char *dot = strrchr(base_name(path), '.');
    return dot ? dot : strchr(path, '\0');
}

static const char *with_suffix(Arena *arena, const char *path, const char *suffix) {
    return arena_format(arena, "%.*s%s", (int)(suffix_of(path) - path), path, suffix);
}

// Compilers differ on quotes and backslashes, but for quotes around a whole folder, which CMake writes.
static bool split_plain_words(Arena *arena, const char *text, Strings *words) {
    while (*(text += strspn(text, BLANKS))) {
        size_t length = strcspn(text, BLANKS), head = starts_with(text, "-I\"") ? 2 : 0;
        bool is_folder =
            text[head] == '"' && (head || (words->count && one_of(words->items[words->count - 1], "-I -isystem")));
        if (is_folder) length = head + 1 + strcspn(text + head + 1, "\"");
        if (is_folder && (!text[length++] || !strchr(BLANKS, text[length]))) return false;
        const char *word = arena_copy(arena, text, length);
        if (is_folder) word = replace_all(arena, word, "\"", "");
        if (strpbrk(word, "\"'\\") || *word == '@' || *word == '#') return false;
        ADD(arena, words, word);
        text += length;
    }
    return true;
}

// Flags that stay in a file or a variable mean what nvcc says, unless they are among those that it acts on itself.
static bool check_hidden_flags(Task *task, const char *text) {
    Strings words = strings_split(task->arena, replace_all(task->arena, text, "\n", " "), ' ');
    for (const char **word = words.items; word && *word; word++) {
        if (starts_with_any(*word, "-M --dependency- --generate-dep --generate-nonsystem -optf --options-file"))
            return decline(task, "%s is not on the command line", *word);
        if (!check_nvcc_option(task, *word)) return false;
        word += takes_next_word(*word) && word[1];
    }
    return true;
}

static bool expand_option_files(Task *task, Compilation *shared, Strings words, Strings *out) {
    for (const char **word = words.items + 1; *word; word++) {
        const char *file = shared->is_nvcc ? option_value(word, "-optf --options-file")
                           : **word == '@' ? *word + 1
                                           : NULL;
        bool has_two_words = takes_next_word(*word) && word[1];
        Bytes text = {"", 0};
        Strings inside = {0};
        if (file && !arena_read_file(task->arena, client_path(task, file), LARGEST_OPTION_FILE, &text))
            return decline(task, "%s can't be read", file);
        if (file && split_plain_words(task->arena, text.data, &inside)) {
            strings_extend(task->arena, out, inside);
        } else {
            if (file && !shared->is_nvcc) return decline(task, "%s has quotes", file);
            if (file && !check_hidden_flags(task, text.data)) return false;
            ADD(task->arena, out, *word, has_two_words ? word[1] : NULL);
        }
        word += has_two_words;
    }
    EACH(word, *out) { // nvcc runs its stages through a shell
        shared->has_hidden_flags |=
            shared->is_nvcc && (strpbrk(*word, "$`") || starts_with_any(*word, "-optf --options-file"));
    }
    return true;
}

static const char *quoted_for_make(Arena *arena, const char *name) {
    return replace_all(arena, replace_all(arena, replace_all(arena, name, "$", "$$"), " ", "\\ "), "#", "\\#");
}

static bool set_once(Task *task, const char **place, const char *value, const char *option) {
    if (*place) return decline(task, "%s is given twice", option);
    *place = value;
    return true;
}

static bool is_source(const Reader *reader, const char *word) {
    if (reader->language) return is_file(client_path(reader->task, word));
    return one_of(suffix_of(word), CPP_SUFFIXES) || (reader->shared.is_nvcc && equal(suffix_of(word), ".cu"));
}

static bool is_for_link_only(Task *task, const char *word) {
    if (*word != '-') return is_file(client_path(task, word));
    if (one_of(word, "-lineinfo -lto -ldir -link")) return false; // nvcc's, and no libraries
    return starts_with_any(word, "-l -L -Wl, -Xlinker --linker-options -fuse-ld= --ld-path= -rtlib= -static-") ||
           one_of(word, "-shared --shared -rdynamic -s -pie -no-pie -nostdlib -nostartfiles -nodefaultlibs -T -u -z");
}

static void read_mode(Reader *reader, const char *word) {
    for (size_t i = 0; i < COUNT(NVCC_MODES); i++) {
        bool is_mode = reader->shared.is_nvcc ? one_of(word, NVCC_MODES[i].flags) : !i && equal(word, "-c");
        if (is_mode && (i || !reader->suffix)) reader->suffix = NVCC_MODES[i].suffix; // -dc -ptx gives PTX
    }
}

// A word that is neither a source nor about an output, with its value.
static bool read_flag(Reader *reader, const char *const *word, const char *value) {
    Task *task = reader->task;
    bool is_nvcc = reader->shared.is_nvcc;
    if (is_nvcc && !check_nvcc_option(task, *word)) return false;
    if (!is_nvcc && (one_of(*word, "- -E -S -v -H -Q -time") || starts_with_any(*word, "-o --output --language")))
        return decline(task, "the compiler is given %s", *word);
    const char *language = option_value(word, "-x --x");
    if (!language && !is_nvcc && starts_with(*word, "-x")) language = *word + 2;
    if (language && (!one_of(language, is_nvcc ? "cu c++" : "c++") || (!is_nvcc && reader->sources.count)))
        return decline(task, "the language is %s", language);
    if (language) reader->language = language;
    read_mode(reader, *word);
    if (!language) ADD(task->arena, &reader->link, *word, value);
    ADD(task->arena, &reader->shared.flags, *word, value);
    return true;
}

static bool is_number(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

// The queue decides how many stages run at once, so the number only tells how nvcc would fail.
static bool read_threads(Reader *reader, const char *number) {
    reader->has_threads = strtoul(number, NULL, 10) != 1;
    return is_number(number) || decline(reader->task, "%s is no number of threads", number);
}

static bool read_words(Reader *reader, Strings words) {
    Task *task = reader->task;
    Compilation *shared = &reader->shared;
    for (const char **word = words.items; word && *word; word++) {
        const char *value;
        bool is_read = true;
        if ((value = option_value(word, shared->is_nvcc ? "-o --output-file" : "-o"))) {
            is_read = set_once(task, &shared->output, value, "-o");
        } else if ((value = option_value(word, "-MF --dependency-output"))) {
            is_read = set_once(task, &shared->depfile.path, value, "-MF");
        } else if ((value = option_value(word, "-MT --dependency-target-name"))) {
            is_read = set_once(task, &shared->depfile.target, value, "-MT");
        } else if (!shared->is_nvcc && (value = option_value(word, "-MQ"))) {
            is_read = set_once(task, &shared->depfile.target, quoted_for_make(task->arena, value), "-MT");
        } else if (shared->is_nvcc && (value = option_value(word, "-t --threads"))) {
            is_read = read_threads(reader, value);
        } else if (shared->is_nvcc && starts_with(*word, "-t") && is_number(*word + 2)) {
            is_read = read_threads(reader, *word + 2);
        } else if (one_of(*word, "-MD --generate-dependencies-with-compile -MMD "
                                 "--generate-nonsystem-dependencies-with-compile")) {
            is_read = !reader->wants_depfile || decline(task, "a depfile is asked for twice");
            reader->wants_depfile = true;
            shared->depfile.omits_system_headers = equal(*word, "-MMD") || strstr(*word, "nonsystem");
        } else if (one_of(*word, "-MP --generate-dependency-targets")) {
            shared->depfile.has_phony_targets = true;
        } else if (**word != '-' && is_source(reader, *word)) {
            ADD(task->arena, &reader->sources, *word);
            ADD(task->arena, &reader->link, *word);
        } else {
            value = takes_next_word(*word) ? word[1] : NULL;
            is_read = read_flag(reader, word, value);
        }
        if (!is_read) return false;
        word += value && value == word[1];
    }
    return true;
}

static bool plan_compile(Reader *reader, CompilerCommand *out) {
    Task *task = reader->task;
    Compilation compilation = reader->shared;
    Depfile *depfile = &compilation.depfile;
    if (reader->sources.count > 1) return decline(task, "it has several outputs");
    compilation.source = reader->sources.items[0];
    if (!compilation.output)
        compilation.output = with_suffix(task->arena, base_name(compilation.source), reader->suffix);
    if (reader->wants_depfile && !depfile->path) depfile->path = with_suffix(task->arena, compilation.output, ".d");
    if (reader->wants_depfile && !depfile->target) {
        const char *name = reader->shared.output; // nvcc names an object, whatever it writes
        if (!name) name = with_suffix(task->arena, base_name(compilation.source), ".o");
        while (!compilation.is_nvcc && starts_with(name, "./")) name += 2;
        depfile->target = compilation.is_nvcc ? name : quoted_for_make(task->arena, name);
    }
    PUSH(task->arena, &out->compilations, compilation);
    return true;
}

static bool plan_link(Reader *reader, const char *object_folder, CompilerCommand *out) {
    Task *task = reader->task;
    Arena *arena = task->arena;
    if (reader->wants_depfile || reader->shared.has_hidden_flags)
        return decline(task, "it links, with a depfile or with flags that only nvcc can read");
    Compilation compilation = reader->shared;
    compilation.flags = (Strings){0};
    for (const char **word = reader->shared.flags.items; word && *word; word++) {
        const char *value = takes_next_word(*word) ? word[1] : NULL;
        if (!is_for_link_only(task, *word)) ADD(arena, &compilation.flags, *word, value);
        word += value != NULL;
    }
    ADD(arena, &compilation.flags, "-c");
    ADD(arena, &out->link, compilation.program);
    EACH(word, reader->link) {
        bool is_next_source = *word == reader->sources.items[out->compilations.count];
        if (is_next_source) {
            compilation.source = *word;
            compilation.output = arena_format(arena, "%s/%zu-%s", object_folder, out->compilations.count,
                                              with_suffix(arena, base_name(*word), ".o"));
            PUSH(arena, &out->compilations, compilation);
        }
        ADD(arena, &out->link, is_next_source ? compilation.output : *word);
    }
    if (reader->shared.output) ADD(arena, &out->link, "-o", reader->shared.output);
    if (reader->has_threads) ADD(arena, &out->link, "--threads=2");
    return true;
}

bool read_compiler_command(Task *task, Strings words, const char *object_folder, CompilerCommand *out) {
    Reader reader = {.task = task, .shared.program = find_program(task, words.items[0])};
    Compilation *shared = &reader.shared;
    if (!shared->program) return decline(task, "there is no such program");
    const char *name = base_name(shared->program);
    shared->is_nvcc = strstr(name, "nvcc");
    if (!shared->is_nvcc && !strstr(name, "++") && !strstr(name, "gcc") && !strstr(name, "clang") && !equal(name, "cc"))
        return decline(task, "%s is not nvcc, GCC or Clang", name);
    Strings expanded = {0}, variables = strings_split(task->arena, "NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS", ' ');
    EACH(variable, variables) {
        const char *flags = shared->is_nvcc ? client_variable(task, *variable) : NULL;
        if (flags && !check_hidden_flags(task, flags)) return false;
        shared->has_hidden_flags |= flags && strpbrk(flags, "$`");
    }
    if (!expand_option_files(task, shared, words, &expanded) || !read_words(&reader, expanded)) return false;
    if (!reader.sources.count) return decline(task, "it compiles no C++ or CUDA source");
    const Depfile *depfile = &shared->depfile;
    if (!reader.wants_depfile && (depfile->path || depfile->target || depfile->has_phony_targets))
        return decline(task, "it describes a depfile without -MD or -MMD");
    *out = (CompilerCommand){.has_threads = reader.has_threads};
    return reader.suffix ? plan_compile(&reader, out) : plan_link(&reader, object_folder, out);
}
