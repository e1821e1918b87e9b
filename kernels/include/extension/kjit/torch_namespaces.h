// How PyTorch's namespaces see into each other, for a device half that has only some of its headers.
#pragma once

#include <c10/macros/Macros.h>

namespace at::cuda::detail {}
namespace at::native {}
namespace torch {
using namespace at;
}
