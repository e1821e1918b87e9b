#pragma once

#include "daemon/syntax/preprocess.h"

// Makes the block of a HeaderIndex from the output of `c++ -E -dD`.
Reason index_headers(Arena *arena, Bytes preprocessed, const char *torch_dir, Strings search_dirs, bool is_thin,
                     Bytes *block);

// Replaces the block with one whose core also has all that these names reach.
Reason add_layer_to_index(Arena *arena, const char *names, Bytes *block);
