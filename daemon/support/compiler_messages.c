#include "daemon/support/compiler_messages.h"

#include <string.h>

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

// Pieces of the messages of GCC, Clang, NVRTC, nvcc and the linkers.
static const char *const *const PIECES[] = {
    [SAYS_KILLED] = ANY_OF("signal terminated program", "terminated with signal", "unable to execute command: Killed",
                           "died due to signal"),
    [SAYS_PTXAS_REPORT] = ANY_OF("ptxas info", " bytes stack frame, "),
    [SAYS_BAD_PRECOMPILED_HEADER] = ANY_OF("precompiled header"),
    [SAYS_BAD_ARCHITECTURE] = ANY_OF("--gpu-architecture"),
    [SAYS_END_OF_SOURCE] = ANY_OF("At end of source"),
    [SAYS_CALLED_FROM] = ANY_OF("expansion of macro", "requested here"),
    [SAYS_IN_MACRO] = ANY_OF("in expansion of macro"),
    [SAYS_SUMMARY] = ANY_OF("collect2", " detected in the compilation"),
    [SAYS_FAILURE] = ANY_OF("error", "fatal", "undefined reference", "multiple definition", "cannot find"),
    [SAYS_MISSING_FILE] = ANY_OF("No such file", "file not found", "open source file"),
    [SAYS_UNKNOWN_NAME] = ANY_OF("was not declared", "has not been declared", "does not name a", "is not a member of",
                                 "undeclared identifier", "unknown type name", "there are no arguments to",
                                 "\" is undefined", "no member named", "has no member \"", "no type named"),
    [SAYS_UNKNOWN_MEMBER] = ANY_OF("member named", "has no member \""),
    [SAYS_UNKNOWN_BARE_NAME] = ANY_OF("in this scope", "identifier \""),
    [SAYS_UNKNOWN_IN_NAMESPACE] = ANY_OF("namespace \""),
    [SAYS_UNKNOWN_IN_SCOPE] = ANY_OF("is not a member of", "the global scope has no", "in namespace '"),
    [SAYS_BAD_SYNTAX] =
        ANY_OF("expected ", "stray '", "missing terminating", "missing closing quote", "unrecognized token"),
    [SAYS_MISSING_SEMICOLON] = ANY_OF(";"),
    [SAYS_BAD_USE] = ANY_OF("too few arguments", "too many arguments", "cannot be assigned to an entity",
                            "cannot be used as a function", "invalid conversion from", "cannot convert '",
                            "assignment of read-only", "must be a modifiable lvalue", "is incompatible with parameter",
                            "cannot be used to initialize an entity", "expression must have"),
    [SAYS_NO_MATCH] = ANY_OF("no matching ", "no match for ", "no instance of ", "no operator \"", "no suitable "),
    [SAYS_BAD_MACRO_CALL] = ANY_OF("macro \"", "macro invocation", "invocation of macro", "pasting "),
    [SAYS_NEEDS_KEYWORD] = ANY_OF("need 'typename'", "missing 'typename'", "'template' keyword"),
    [SAYS_INCOMPLETE] = ANY_OF("incomplete", "undefined template"),
    [SAYS_UNDEDUCED] = ANY_OF("before deduction of", "cannot deduce the return type", "before it is defined",
                              "used before its definition"),
    [SAYS_CALLS_HOST] = ANY_OF("calling a __host__ function", "undefined in device code"),
    [SAYS_TOO_LARGE_FOR_GPU] =
        ANY_OF("uses too much shared data", "uses too much parameter space", "uses too much global constant data"),
    [SAYS_IN_ADDED_LINES] = ANY_OF("<kernels>(", "<kernels>:", "__nv_name_map("),
    [SAYS_TRAP] = ANY_OF("kjit::Opaque", "kjit::Dropped", "kjit::launch", "kjit left this",
                         "namespace name is not allowed", "different kind of entity", "Unresolved extern",
                         "was referenced but not defined", "call must be configured"),
    [SAYS_THIN_LAYER] = ANY_OF("kjit::thin", "kjit/thin", "kjit: "),
    [SAYS_CUDA_TYPE] = ANY_OF("(*)", "half", "bfloat", "cuda"),
    [SAYS_TORCH_TYPE] = ANY_OF("at::", "c10::", "torch::"),
    [SAYS_KJIT_NAME] = ANY_OF("kjit"),
    [SAYS_TORCH_NAME] = ANY_OF("'at", "'torch", "'c10", " at::"),
    [SAYS_WARNING_AS_ERROR] = ANY_OF("-Werror"),
    [SAYS_AFTER_INSTANTIATION] = ANY_OF("after instantiation"),
    [SAYS_OLD_STANDARD] = ANY_OF("or later compatible compiler is required"),
    [SAYS_OLD_DISPATCH] = ANY_OF("DeprecatedTypeProperties"),
    [SAYS_AT_CHECK] = ANY_OF("'AT_CHECK'"),
    [SAYS_THC_HEADER] = ANY_OF("THC/THC.h"),
    [SAYS_THC_CHECK] = ANY_OF("THCudaCheck"),
    [SAYS_THC_CEIL_DIV] = ANY_OF("THCCeilDiv"),
    [SAYS_THC_STATE] = ANY_OF("THCState"),
    [SAYS_NO_CCCL] = ANY_OF("source file \"cub/", "source file \"cuda/"),
    [SAYS_NO_PYTHON_HEADER] = ANY_OF("Python.h: No such file"),
};

bool compiler_says(const char *text, Sign sign) {
    for (const char *const *piece = PIECES[sign]; text && *piece; piece++)
        if (strstr(text, *piece)) return true;
    return false;
}
