// Answers the preprocessor's questions about installed headers, by asking the host compiler about each header once.
#pragma once

#include "daemon/extension/spec/extension.h"
#include "daemon/syntax/preprocess.h"

// Files that the answers depend on are added to the product's inputs.
Installed *installed_headers(Task *task, const Extension *extension, const Source *source, Product *product);

// A user's macro that a later installed header defines in another way, so that expanding it here would be wrong.
Reason find_redefined_macro(Arena *arena, Installed *installed, Tokens tokens);

// Asks about these headers now, so that no build waits for them.
bool prepare_installed_headers(Task *task, const Extension *extension, bool for_cuda, Strings headers);

bool is_torch_header(Arena *arena, const Extension *extension, const char *name);
