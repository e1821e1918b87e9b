#pragma once

#include <cuda_bf16.h>

#define KJIT_FLOAT8_FUNCTION
#include <kjit/float8.h>
