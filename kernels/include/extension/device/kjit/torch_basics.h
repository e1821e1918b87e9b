// What PyTorch's real headers need in order to compile under NVRTC. The other files of this folder replace those of its
// headers that hold host code; they declare what the rest mention, and no more.
#pragma once

#include <kjit/unasked.h>
#include <ostream>

namespace std {
template <class Input, class Output> Output copy(Input first, Input last, Output into);
} // namespace std

// NVRTC is neither of the compilers that PyTorch's headers know.
#define C10_DEFINE_DEPRECATED_USING(name, type) using name = type;

#include <kjit/torch_namespaces.h>

// NVRTC refuses host functions. These are templates' members, which nothing instantiates.
#undef C10_HOST
#define C10_HOST
