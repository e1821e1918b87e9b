// The rows that each file of commands offers to main.c.
#pragma once

#include "client/cli/command.h"

extern const Command CACHE_COMMANDS[], DAEMON_COMMANDS[];

extern const Option COMPILE_OPTIONS[];
int compile_file(const Invocation *call);

extern const Option EXPLAIN_OPTIONS[];
int explain_build(const Invocation *call);

extern const Option DOCTOR_OPTIONS[];
int examine(const Invocation *call);

extern const Option COMPLETE_OPTIONS[];
int complete_libraries(const Invocation *call);
int serve_first_use(char **words);

int print_manual(const Invocation *call);
int print_completion(const Invocation *call);

int run_program(const Invocation *call);

// `kjit nvcc ARGS` and its like, whose words are all the compiler's own.
bool names_a_compiler(const char *word);
int launch_compiler(char **words);

extern const Option BUILD_OPTIONS[], CHECK_OPTIONS[], IDE_OPTIONS[], WARM_OPTIONS[];
int warm_extensions(const Invocation *call);
int build_extension(const Invocation *call);
int check_extension(const Invocation *call);
int describe_for_ide(const Invocation *call);

// Replaces this process with `python -m MODULE [FIRST] ARGUMENTS...`. Returns only on failure.
int exec_python(const char *module, const char *first, char *const *arguments);

// The JSON that a Python program prints, or NULL.
json_t *ask_python(const char *program);
