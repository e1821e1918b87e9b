// In software: the 8-bit formats of gfx942's own instructions are other ones.
#pragma once

#include <cuda_bf16.h>

#define KJIT_FLOAT8_FUNCTION __device__
#include <kjit/float8.h>
