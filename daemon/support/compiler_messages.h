// All that kjit concludes from the wording of a compiler's messages. Compilers run with LC_ALL=C, so it is English.
#pragma once

#include <stdbool.h>

typedef enum {
    SAYS_KILLED,
    SAYS_PTXAS_REPORT,
    SAYS_BAD_PRECOMPILED_HEADER,
    SAYS_BAD_ARCHITECTURE,
    SAYS_END_OF_SOURCE,
    SAYS_CALLED_FROM,
    SAYS_IN_MACRO,
    SAYS_SUMMARY,
    SAYS_FAILURE,
    SAYS_MISSING_FILE,
    SAYS_UNKNOWN_NAME,
    SAYS_UNKNOWN_MEMBER,
    SAYS_UNKNOWN_BARE_NAME,
    SAYS_UNKNOWN_IN_NAMESPACE,
    SAYS_UNKNOWN_IN_SCOPE,
    SAYS_BAD_SYNTAX,
    SAYS_MISSING_SEMICOLON,
    SAYS_BAD_USE,
    SAYS_NO_MATCH,
    SAYS_BAD_MACRO_CALL,
    SAYS_NEEDS_KEYWORD,
    SAYS_INCOMPLETE,
    SAYS_UNDEDUCED,
    SAYS_CALLS_HOST,
    SAYS_TOO_LARGE_FOR_GPU,
    SAYS_IN_ADDED_LINES,
    SAYS_TRAP,
    SAYS_THIN_LAYER,
    SAYS_CUDA_TYPE,
    SAYS_TORCH_TYPE,
    SAYS_KJIT_NAME,
    SAYS_TORCH_NAME,
    SAYS_WARNING_AS_ERROR,
    SAYS_AFTER_INSTANTIATION,
    SAYS_OLD_STANDARD,
    SAYS_OLD_DISPATCH,
    SAYS_AT_CHECK,
    SAYS_THC_HEADER,
    SAYS_THC_CHECK,
    SAYS_THC_CEIL_DIV,
    SAYS_THC_STATE,
    SAYS_NO_CCCL,
    SAYS_NO_PYTHON_HEADER,
} Sign;

// The text is a compiler's log or one of its messages, never one that kjit wrote. NULL says nothing.
bool compiler_says(const char *text, Sign sign);
