#include "daemon/toolchain/host_compiler.h"

#include <stdlib.h>

#include "daemon/build/memo.h"
#include "daemon/build/process.h"

static const char *const VARIABLES[] = {"CPATH", "CPLUS_INCLUDE_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX",
                                        "LIBRARY_PATH"};

Strings environment_include_dirs(Task *task) {
    Strings folders = strings_split(task->arena, client_variable(task, "CPATH"), ':');
    strings_extend(task->arena, &folders, strings_split(task->arena, client_variable(task, "CPLUS_INCLUDE_PATH"), ':'));
    EACH(folder, folders) *folder = client_path(task, *folder);
    return folders;
}

// Reads the output of `c++ -v -E`. Its version lines and its call of the compiler proper tell it from any other.
static json_t *describe(Task *task, const char *output, Strings *evidence) {
    Arena *arena = task->arena;
    Strings lines = strings_split(arena, output, '\n'), searched = {0}, installed = {0},
            users = environment_include_dirs(task);
    KeyBuilder key;
    key_start(&key, "host compiler");
    bool in_search_list = false;
    EACH(line, lines) {
        if (starts_with(*line, "End of search list")) in_search_list = false;
        if (in_search_list) {
            const char *given = absolute_path(arena, "/", *line + 1),
                       *real = arena_own(arena, free, realpath(given, NULL));
            ADD(arena, &searched, given);
            if (real && !strings_contain(users, given) && !equal(real, "/usr/local/include"))
                ADD(arena, &installed, given, real);
        } else if (strstr(*line, "/cc1plus ") || strstr(*line, " -cc1 ")) {
            const char *start = *line + strspn(*line, " \"");
            ADD(arena, evidence, arena_copy(arena, start, strcspn(start, " \"")));
            key_add(&key, *line);
        } else if (strstr(*line, " version ") || starts_with(*line, "Configured with") ||
                   starts_with(*line, "Selected GCC")) {
            key_add(&key, *line);
        }
        if (starts_with(*line, "#include <...> search")) in_search_list = true;
    }
    EACH(file, *evidence) key_add_fingerprint(&key, *file);
    Key identity = key_finish(&key);
    return json_pack("{s:s,s:o,s:o,s:b}", "identity", identity.hex, "installed_dirs", strings_to_json(installed),
                     "search_dirs", strings_to_json(searched), "is_clang", strstr(output, "clang version") != NULL);
}

static json_t *ask_compiler(Task *task, Command *command, const Key *question) {
    Strings evidence = {0};
    ADD(task->arena, &evidence, command->arguments.items[0]);
    ADD(task->arena, &command->arguments, "-v", "-E", "-x", "c++", "/dev/null");
    Output output;
    if (!run_command(task, command, &output)) return NULL;
    if (output.succeeded) {
        json_t *answer = describe(task, output.text, &evidence);
        return remember_memo(task, question, answer, evidence);
    }
    task_fail(task, KJIT_ERROR_SYSTEM, "the C++ compiler does not work: %s failed",
              strings_join(task->arena, command->arguments, " "));
    task->failure.log = output.text;
    return NULL;
}

bool find_host_compiler(Task *task, Strings flags, HostCompiler *out) {
    Arena *arena = task->arena;
    Strings words = strings_split(arena, client_variable(task, "CXX"), ' ');
    if (!words.count) ADD(arena, &words, "c++");
    const char *program = find_program(task, words.items[0]);
    if (!program)
        return task_fail(task, KJIT_ERROR_SYSTEM, "there is no C++ compiler named \"%s\": install g++, or set CXX",
                         words.items[0]);
    words.items[0] = program;

    Command command = {.folder = "/"};
    strings_extend(arena, &command.arguments, words);
    EACH(flag, flags) {
        if (starts_with(*flag, "-m") && ends_with(*flag, "=native")) ADD(arena, &command.arguments, *flag);
    }
    KeyBuilder key;
    key_start(&key, "which host compiler");
    key_add_strings(&key, command.arguments);
    for (size_t i = 0; i < COUNT(VARIABLES); i++) key_add(&key, client_variable(task, VARIABLES[i]));
    key_add(&key, client_variable(task, "PATH"));
    if (command.arguments.count > words.count)
        key_add_number(&key, (long long)task->request->service->started); // a host's name may outlive its processor
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer && !(answer = ask_compiler(task, &command, &question))) return false;
    *out = (HostCompiler){words, strings_from_json(arena, json_object_get(answer, "installed_dirs")),
                          strings_from_json(arena, json_object_get(answer, "search_dirs")),
                          get_string(answer, "identity"), get_flag(answer, "is_clang")};
    return true;
}
