// Answers the preprocessor's questions about installed headers, for one pass over one source.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/syntax/preprocess.h"

// `pass_macros` are those of one of nvcc's passes, or none for C++. Files that the answers depend on are added to the
// product's inputs. When the system fails, the reason that `note` gives, or MACRO_UNKNOWN, comes with the task's
// failure.
Installed *installed_headers(Task *task, const Project *project, const HostFlags *flags, Strings pass_macros,
                             Product *product);

// Whether a header's guard was defined just after this one of the includes that it was told of.
MacroState guard_after_include(Installed *installed, const char *header, const char *name);

// Those includes, with the macros that their headers may use, as directives.
const char *installed_directives(Installed *installed);

// Whether one of those includes may lead to the header.
bool includes_reach(Installed *installed, const char *header);

// An include of a library, other than CUDA's and PyTorch's, that asks whether nvcc is compiling it.
Reason find_header_that_tests_for_nvcc(Installed *installed);

// A file of the user's that one of those includes would find in place of an installed header.
Reason find_shadowed_header(Installed *installed);

bool is_torch_header(Arena *arena, const Project *project, const char *name);
