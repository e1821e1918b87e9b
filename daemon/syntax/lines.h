// Whether code can learn which line it stands on. If it can't, an edit that only moves it needs no compile.
#pragma once

#include "daemon/syntax/preprocess.h"

// The tokens are preprocessed, so their own __LINE__ has become a number. When in doubt, yes.
bool can_tell_lines(Tokens tokens, Installed *installed);
