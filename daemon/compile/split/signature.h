// A function as a declaration, for the half that can't call it.
#pragma once

#include "daemon/compile/split/copier.h"

void copy_signature(Copier *copier, const Part *part);

// The names for which a half needs headers: its own, and those that its signatures keep as they are.
Table printed_names(const Half *half);
