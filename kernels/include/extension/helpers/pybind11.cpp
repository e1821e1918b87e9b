// Gets the code of pybind11's inline functions, which sources over the precompiled real bindings leave out. The daemon
// puts the pragmas for that before this text (headers/precompiled.h), which must include what that core does.
#define TORCH_API_INCLUDE_EXTENSION_H 1
#include <kjit/lean_core.h>
#include <kjit/real_bindings.h>
