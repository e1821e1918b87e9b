// All that a source gets unasked when it defines some of the prelude's names for itself.
#pragma once

#include <kjit/signature.h>

namespace kjit {
// Never defined: only its mangled name is wanted.
template <class Signature> __global__ void probe();
} // namespace kjit

// -DT would break NVRTC's own header, so it arrives under another name.
#ifdef KJIT_DEFERRED_T
#define T KJIT_DEFERRED_T
#endif
