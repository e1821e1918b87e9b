// The modules of a split file's recipe. Its symbols are its instances' addresses, such as "&scale<4>". The functions
// rewrite the request with the settings of the recipe's build.
#pragma once

#include "daemon/compile/lazy/modules.h"

Strings symbols_of_split_recipe(Arena *arena, const Envelope *envelope);

// As module_for_symbol and prepare_symbols.
bool split_module_for_symbol(Task *task, const Envelope *envelope, const char *symbol, bool is_alone, LazyModule *out);
bool prepare_split_symbols(Task *task, const Envelope *envelope, Strings symbols);
