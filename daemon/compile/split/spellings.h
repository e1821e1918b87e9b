// Other ways to write what the splitter goes by. It would take such a kernel for a host function.
#pragma once

#include "daemon/syntax/outline.h"

// Gives the first of them as a reason not to split.
Reason check_spellings(Tokens tokens);
