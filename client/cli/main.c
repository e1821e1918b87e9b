// kjit, the command line (docs/cli.md).
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"

static const Command COMMANDS[] = {
    {"compile", "FILE [-- FLAGS]", "Compile a kernel source.\nFLAGS are as for nvcc.", compile_file, 1, 1,
     COMPILE_OPTIONS, .takes_flags = true},
    {"run", "[--lazy] (SCRIPT.py | -m MODULE | MAIN.cu | COMMAND) [ARGS...]",
     "Run a program whose PyTorch extensions, and runs of nvcc and c++, kjit builds.\nCOMMAND may be any, such as "
     "pytest or torchrun: its child "
     "processes are reached too.\nWith --lazy, kernels are compiled at their first use.\nA last line on standard error "
     "counts the builds. The exit status is the program's.",
     run_program, 1, -1, .is_verbatim = true},
    {"warm", NULL, "Prepare what the first extension build would have to wait for.", warm_extensions,
     .options = WARM_OPTIONS},
    {"build", "NAME SOURCES... -o OUT", "Build a PyTorch extension into a library that runs without kjit.",
     build_extension, 2, -1, BUILD_OPTIONS},
    {"check", "NAME SOURCES...",
     "Build an extension by the fast routes and as PyTorch would, and compare.\nThe exit status is 1 if they differ.",
     check_extension, 2, -1, CHECK_OPTIONS},
    {"ide", "NAME SOURCES...", "Write compile_commands.json, and print a VS Code launch configuration.",
     describe_for_ide, 2, -1, IDE_OPTIONS},
    {"complete", "LIBRARY...", "Compile the kernels that lazy builds have left, into the cache.\nIt needs no GPU.",
     complete_libraries, 1, -1, COMPLETE_OPTIONS},
    {"explain", "[NAME]",
     "Show where a build spent its time.\nNAME is an extension, a source that \"kjit nvcc\" compiled, \"run\" or "
     "\"warm\". With none, it is the latest build.",
     explain_build, 0, 1, EXPLAIN_OPTIONS},
    {"cache", NULL, "Look into the cache, and look after it.", .subcommands = CACHE_COMMANDS},
    {"daemon", NULL, "Start, stop or ask after the daemon.", .subcommands = DAEMON_COMMANDS},
    {"doctor", "[LIBRARY.so]",
     "Check this machine's set-up, or explain a library that won't import.\nThe library is read, and never run. The "
     "exit status is 1 if there is a problem.",
     examine, 0, 1, DOCTOR_OPTIONS},
    {"completion", "SHELL", "Print the completion script for bash or zsh.", print_completion, 1, 1},
    {"manual", NULL, "Print the man page, for \"man -l -\".", print_manual},
    {0},
};

static const Option ROOT_OPTIONS[] = {{"version", 0, NULL, "show kjit's version"}, {0}};

static const Command ROOT = {"kjit", NULL,
                             "Compiles, caches and launches GPU kernels.\n\"kjit nvcc ARGS\", \"kjit c++ ARGS\" and "
                             "\"kjit /path/to/compiler ARGS\" "
                             "run that compiler through the cache.",
                             .options = ROOT_OPTIONS, .subcommands = COMMANDS};

int main(int argc, char **argv) {
    if (argc > 1 && names_a_compiler(argv[1])) return launch_compiler(argv + 1);
    if (argc > 1 && equal(argv[1], "first-use")) return serve_first_use(argv + 2);
    int status = EXIT_SUCCESS;
    if (argc == 2 && equal(argv[1], "--version"))
        puts("kjit " KJIT_VERSION);
    else
        status = run_command_line(&ROOT, argc, argv);
    return fflush(stdout) == 0 && !ferror(stdout) ? status : complain("can't write the report: %s", strerror(errno));
}
