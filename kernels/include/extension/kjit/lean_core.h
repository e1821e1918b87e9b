// The real headers that every lean build gets, precompiled. Each costs every build a little: g++ loads all of it, and
// generates code for its static objects.
#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/enum_tag.h>
#include <c10/util/irange.h>
#include <iostream>
#include <vector>
