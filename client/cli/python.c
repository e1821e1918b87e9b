// The commands that the Python package carries out.
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "util/files.h"

// In a wheel the package is installed. In a build tree it lies in ../python, where Python must be told to look.
static bool expose_package_of_build_tree(void) {
    char program[PATH_MAX], folder[PATH_MAX], package[PATH_MAX], *search;
    if (!realpath("/proc/self/exe", program)) return false;
    *strrchr(program, '/') = '\0';
    if (!format_path(package, "%s/../python/kjit", program) || !realpath(package, folder)) return true;
    *strrchr(folder, '/') = '\0';
    const char *others = setting("PYTHONPATH");
    if (asprintf(&search, "%s%s%s", folder, others ? ":" : "", others ? others : "") < 0) return false;
    bool exposed = setenv("PYTHONPATH", search, true) == 0;
    free(search);
    return exposed;
}

static const char *interpreter(void) { return setting("KJIT_PYTHON") ? setting("KJIT_PYTHON") : "python3"; }

json_t *ask_python(const char *program) {
    int output = memory_file("python-output", "", 0), status = -1;
    if (output < 0) return NULL;
    pid_t child = fork();
    if (!child) {
        if (expose_package_of_build_tree() && dup2(output, STDOUT_FILENO) >= 0)
            execlp(interpreter(), interpreter(), "-c", program, (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    if (child > 0) waitpid(child, &status, 0);
    json_t *answer = status == 0 && lseek(output, 0, SEEK_SET) == 0 ? json_loadfd(output, 0, NULL) : NULL;
    close(output);
    return answer;
}

int exec_python(const char *module, const char *first, char *const *arguments) {
    const char *python = interpreter();
    size_t count = 0;
    while (arguments[count]) count++;
    const char *head[] = {python, "-m", module, first};
    size_t head_size = sizeof head - (first ? 0 : sizeof *head);
    char **words = (char **)calloc(COUNT(head) + count + 1, sizeof *words);
    if (words && expose_package_of_build_tree()) {
        memcpy(mempcpy((void *)words, (const void *)head, head_size), (const void *)arguments, count * sizeof *words);
        execvp(python, words);
    }
    int status = complain("can't run %s: %s; KJIT_PYTHON names the interpreter", python, strerror(errno));
    free((void *)words);
    return status;
}

// The module is given the options as JSON, and then the operands.
static int hand_over(const char *module, const Invocation *call) {
    json_object_set_new(call->options, "json", json_boolean(call->json));
    char *options = json_dumps(call->options, JSON_COMPACT | JSON_ENSURE_ASCII);
    int status = options ? exec_python(module, options, call->operands) : complain("out of memory");
    free(options);
    return status;
}

// clang-format off
#define EXTENSION_OPTIONS \
    {"include", 'I', "DIR", "search for headers here too", .repeats = true}, \
    {"define", 'D', "NAME[=VALUE]", "define a macro, in C++ and CUDA files", .repeats = true}, \
    {"cflags", 0, "FLAGS", "for the C++ compiler", .repeats = true}, \
    {"cuda-cflags", 0, "FLAGS", "for CUDA files, as for nvcc", .repeats = true}, \
    {"ldflags", 0, "FLAGS", "for the linker", .repeats = true}
// clang-format on

const Option BUILD_OPTIONS[] = {
    {"output", 'o', "OUT", "the library to write; required"},
    EXTENSION_OPTIONS,
    {"depfile", 0, "FILE", "where to list the files read, for make; default: OUT.d"},
    {"verbose", 'v', NULL, "show each file's route and warnings"},
    {0},
};

const Option IDE_OPTIONS[] = {
    {"output", 'o', "FILE", "default: compile_commands.json"},
    EXTENSION_OPTIONS,
    {0},
};

const Option CHECK_OPTIONS[] = {EXTENSION_OPTIONS, {0}};
const Option WARM_OPTIONS[] = {{"full", 0, NULL, "precompile all of PyTorch's headers too, for the full route"}, {0}};

int check_extension(const Invocation *call) { return hand_over("kjit._commands.check", call); }
int warm_extensions(const Invocation *call) { return hand_over("kjit._commands.warm", call); }
int describe_for_ide(const Invocation *call) { return hand_over("kjit._commands.ide", call); }

int build_extension(const Invocation *call) {
    if (get_string(call->options, "output")) return hand_over("kjit._commands.build", call);
    complain("expected -o OUT; see \"kjit build --help\"");
    return EXIT_USAGE;
}
