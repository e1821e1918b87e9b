// What kjit must know of compilers' flags, in order to cache their work. What the flags do is left to the compiler.
#pragma once

#include "daemon/compile/compilation.h"

// These take a word of a list that ends in NULL, and give a pointer into it or into the next. NULL for another option.
// `names` are separated by spaces, and each may have its value after a blank or an equals sign.
const char *option_value(const char *const *word, const char *names);
const char *included_path(const char *const *word); // of -I, -include and their like
const char *forced_header(const char *const *word); // of -include and -imacros

// Whether the next word is this one's value, whatever it looks like.
bool takes_next_word(const char *word);

// Declines the options of a host compiler or of one of nvcc's tools that make it read or write a file that kjit would
// not see, or say something that differs from run to run.
bool check_tool_options(Task *task, Strings options);

// The same for a word of nvcc's own command line.
bool check_nvcc_option(Task *task, const char *word);

// Whether the output may name the working folder, or hold paths where a search would not find them.
bool hides_paths_in_output(Strings options);

// Where a host compiler with these options looks for headers. They are absolute, and none is an installed folder.
Strings folders_searched(Task *task, const Compilation *compilation, Strings options);
