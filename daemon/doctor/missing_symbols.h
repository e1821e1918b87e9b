// The symbols that a library needs and would not find, and what PyTorch or the library itself has in their place.
#pragma once

#include "daemon/doctor/process_image.h"

typedef enum {
    LACKS_NOTHING,
    LACKS_ABI,    // it has the other std::string
    LACKS_LINK,   // a library that isn't linked has it
    LACKS_CUDA,   // it is of PyTorch's CUDA part, and this PyTorch has none
    LACKS_TORCH,  // it is of another PyTorch
    LACKS_PYTHON, // or Python
    LACKS_OTHER,
    LACK_KINDS
} Lack;

typedef struct {
    const char *symbol, *demangled;
    const char *nearest;  // or NULL
    const char *provider; // for LACKS_LINK
    Lack lack;
} MissingSymbol;
typedef LIST(MissingSymbol) MissingSymbols;

// Only the first `most_compared` get a nearest symbol.
MissingSymbols find_missing_symbols(const Examined *examined, const Loaded *library, ProcessImage image,
                                    size_t most_compared);
