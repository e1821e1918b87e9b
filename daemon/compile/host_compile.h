// A C++ file, compiled by GCC or Clang.
#pragma once

#include "daemon/compile/compilation.h"

// Sets the compilation's outcome, and the product's payload, inputs and "depfile": that file's text after its target.
bool compile_for_host(Task *task, Compilation *compilation, Product *product);
