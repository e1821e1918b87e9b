#include "daemon/toolchain/host_compiler.h"

#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/toolchain/glob.h"
#include "daemon/toolchain/shell_words.h"
#include "util/elf.h"

static const char *const VARIABLES[] = {"CPATH", "CPLUS_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX",
                                        "LIBRARY_PATH"};

Strings environment_include_dirs(Task *task) {
    Strings folders = strings_split(task->arena, client_variable(task, "CPATH"), ':');
    strings_extend(task->arena, &folders, strings_split(task->arena, client_variable(task, "CPLUS_INCLUDE_PATH"), ':'));
    EACH(folder, folders) *folder = client_path(task, *folder);
    return folders;
}

Strings listed_search_dirs(Task *task, const char *output) {
    static const char missing[] = "ignoring nonexistent directory \"";
    Strings lines = strings_split(task->arena, output, '\n'), folders = {0};
    bool is_in_list = false;
    EACH(line, lines) {
        is_in_list = starts_with(*line, "#include ") || (is_in_list && **line == ' ');
        if (is_in_list && **line == ' ') ADD(task->arena, &folders, client_path(task, *line + 1));
        if (starts_with(*line, missing) && ends_with(*line, "\"") && strlen(*line) > strlen(missing))
            ADD(task->arena, &folders,
                client_path(task,
                            arena_copy(task->arena, *line + strlen(missing), strlen(*line + strlen(missing)) - 1)));
    }
    return folders;
}

// Reads the call of the compiler proper for the folders that were added to its own.
static const char *read_added(Arena *arena, const char *call, Strings *folders) {
    Strings words = strings_split(arena, replace_all(arena, call, "\"", ""), ' ');
    const char *early = NULL;
    for (const char **word = words.items; word && *word; word++) {
        bool names_folder = one_of(*word, "-I -iquote -isystem -idirafter") && word[1];
        if (!early && (one_of(*word, "-I -iquote -include -imacros") || (names_folder && *word[1] != '/')))
            early = *word;
        if (names_folder) ADD(arena, folders, absolute_path(arena, "/", word[1]));
    }
    return early;
}

// A distribution's clang is a small program, whose code is in these. Each may have several names.
static void add_clangs_libraries(Arena *arena, const char *program, Strings *evidence) {
    if (!starts_with(base_name(program), "clang")) return;
    Strings names = glob_below(arena, folder_of(arena, program), "../lib/lib{clang-cpp,LLVM*}.so*");
    EACH(name, names) {
        const char *library = real_path(arena, *name);
        if (library && !strings_contain(*evidence, library)) ADD(arena, evidence, library);
    }
}

// Reads the output of `c++ -v -E`. Its version lines and its call of the compiler proper tell it from any other.
static json_t *describe(Task *task, const char *output, Strings *evidence) {
    Arena *arena = task->arena;
    Strings lines = strings_split(arena, output, '\n'), users = environment_include_dirs(task);
    const char *added_flag = NULL;
    KeyBuilder key;
    key_start(&key, "host compiler");
    EACH(line, lines) {
        if (strstr(*line, "/cc1plus ") || strstr(*line, " -cc1 ")) {
            const char *start = *line + strspn(*line, " \"");
            const char *program = arena_copy(arena, start, strcspn(start, " \""));
            ADD(arena, evidence, program);
            add_clangs_libraries(arena, program, evidence);
            key_add(&key, *line);
            added_flag = read_added(arena, *line, &users);
        } else if (strstr(*line, " version ") || starts_with(*line, "Configured with") ||
                   starts_with(*line, "Selected GCC")) {
            key_add(&key, *line);
        }
    }
    Key proper = key_finish(&key);
    Strings listed = listed_search_dirs(task, output), searched = {0}, installed = {0};
    EACH(folder, listed) {
        const char *real = real_path(arena, *folder);
        if (!real) continue;
        ADD(arena, &searched, *folder);
        if (strings_contain(users, *folder) || equal(real, "/usr/local/include")) continue;
        ADD(arena, &installed, *folder, real);
        const char *c_library = arena_format(arena, "%s/features.h", real);
        if (is_file(c_library)) ADD(arena, evidence, c_library);
    }
    EACH(file, *evidence) key_add_fingerprint(&key, *file);
    Key identity = key_finish(&key);
    return json_pack("{s:s,s:s,s:s*,s:o,s:o,s:b}", "identity", identity.hex, "proper", proper.hex, "added_flag",
                     added_flag, "installed_dirs", strings_to_json(installed), "search_dirs", strings_to_json(searched),
                     "is_clang", strstr(output, "clang version") != NULL);
}

// Anything else may add flags from a file or a variable that we know nothing of, so it is asked each time.
static bool is_compiler_itself(Arena *arena, Strings words) {
    const char *real = real_path(arena, words.items[0]), *name = base_name(real ? real : "");
    if (!strstr(name, "++") && !strstr(name, "gcc") && !strstr(name, "clang")) return false;
    EACH(word, words) {
        if (**word == '@') return false;
    }
    return is_elf_file(real);
}

static json_t *ask_compiler(Task *task, Command *command, const Key *question) {
    Strings evidence = {0};
    bool is_lasting = is_compiler_itself(task->arena, command->arguments);
    ADD(task->arena, &evidence, command->arguments.items[0]);
    ADD(task->arena, &command->arguments, "-v", "-E", "-x", "c++", "/dev/null");
    Output output;
    if (!run_command(task, command, &output)) return NULL;
    if (output.succeeded) {
        json_t *answer = describe(task, output.text, &evidence);
        json_object_set_new(answer, "is_itself", json_boolean(is_lasting));
        return is_lasting ? remember_memo(task, question, answer, evidence) : arena_json(task->arena, answer);
    }
    task_fail(task, KJIT_ERROR_SYSTEM, "the C++ compiler does not work: %s failed",
              strings_join(task->arena, command->arguments, " "));
    task->failure.log = output.text;
    return NULL;
}

bool find_host_compiler(Task *task, Strings flags, HostCompiler *out) {
    return find_named_compiler(task, words_of_variable(task, "CXX"), flags, out);
}

void key_add_processor(Task *task, KeyBuilder *key, Strings flags) {
    if (strstr(strings_join(task->arena, flags, " "), "=native"))
        key_add_number(key, (long long)task->request->service->started);
}

bool find_named_compiler(Task *task, Strings words, Strings flags, HostCompiler *out) {
    Arena *arena = task->arena;
    if (!words.count) ADD(arena, &words, "c++");
    const char *program = find_program(task, words.items[0]);
    if (!program)
        return task_fail(task, KJIT_ERROR_SYSTEM, "there is no C++ compiler named \"%s\": install g++, or set CXX",
                         words.items[0]);
    words.items[0] = program;

    Command command = {.folder = "/"};
    strings_extend(arena, &command.arguments, words);
    EACH(flag, flags) {
        if (starts_with(*flag, "-m") && strstr(*flag, "=native")) ADD(arena, &command.arguments, *flag);
    }
    KeyBuilder key;
    key_start(&key, "which host compiler, how it is called, and whether through a wrapper");
    key_add_strings(&key, command.arguments);
    for (size_t i = 0; i < COUNT(VARIABLES); i++) key_add(&key, client_variable(task, VARIABLES[i]));
    key_add(&key, client_variable(task, "PATH"));
    key_add_processor(task, &key, command.arguments);
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer && !(answer = ask_compiler(task, &command, &question))) return false;
    *out = (HostCompiler){.command = words,
                          .installed_dirs = strings_from_json(arena, json_object_get(answer, "installed_dirs")),
                          .search_dirs = strings_from_json(arena, json_object_get(answer, "search_dirs")),
                          .identity = get_string(answer, "identity"),
                          .proper = get_string(answer, "proper"),
                          .added_flag = get_string(answer, "added_flag"),
                          .is_clang = get_flag(answer, "is_clang"),
                          .is_itself = get_flag(answer, "is_itself")};
    return (out->identity = identity_with_headers(task, out->identity, out->installed_dirs));
}
