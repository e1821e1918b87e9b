// A host compiler's own account of what some flags mean: the commands that it prints under -###. By then it has read
// response files and specs, unwrapped -Wp, dropped what only a link uses, and said what -march=native is here.
#pragma once

#include "daemon/toolchain/host_compiler.h"

typedef struct {
    Strings macros; // each "-DNAME[=VALUE]" or "-UNAME", the driver's own among them
    Strings
        others; // all other words of the compiler proper's and the assembler's commands; none if it refuses the flags
} HostAccount;

// Fails only if the request is cancelled, or the compiler can't be run to its end.
bool ask_for_account(Task *task, const HostCompiler *compiler, Strings flags, HostAccount *out);

// Whether the two differ in their macros alone. If so, `added` gets those that `plain` lacks.
bool differs_only_in_macros(Arena *arena, const HostAccount *account, const HostAccount *plain, Strings *added);

// Whether the folder that the compiler is run in decides which headers it reads.
bool depends_on_folder(const HostAccount *account);

// Leaves out paths, so that a copied project has the same key.
void key_add_account(KeyBuilder *key, const HostAccount *account);
