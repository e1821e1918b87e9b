// A function as a declaration, for the half that can't call it.
#pragma once

#include "daemon/extension/split/copier.h"

void copy_signature(Copier *copier, const Part *part);
