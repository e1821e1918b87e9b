// What lets a second checkout hit. The roots (cache/inputs.h) are the working folder, and then the outermost of the
// project's folders that the command names by absolute paths. A key has each root's number in place of its path.
#pragma once

#include "daemon/compile/compilation.h"

void choose_roots(Task *task, Compilation *compilation);

// GCC names a system header by its real path where that is shorter. These are the flags' folders that it would do so
// for.
Strings shorter_real_paths(Task *task, const Compilation *compilation);

// Adds the flags and the source's path.
void key_add_command(Task *task, KeyBuilder *key, const Compilation *compilation);

// Whether a root is named by something that stays the same in another checkout, such as a macro or a variable.
bool names_root_in_key(Task *task, const Compilation *compilation, Strings variables);

// A depfile's or a message's text, with its paths as they are below the new roots.
const char *move_paths(Arena *arena, const char *text, Strings old_roots, Strings new_roots);
