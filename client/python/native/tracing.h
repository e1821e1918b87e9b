// Whether PyTorch is watching this thread's operators, as it does while it traces with real tensors.
#pragma once

#include "client/python/native/native.h"

// False, with kjit._arrays.Traced, if a launch must go through PyTorch's dispatcher to be seen.
bool check_not_traced(void);

// Takes a function, its arguments and its keywords. The launches that it makes are kept from PyTorch.
PyObject *call_untraced(PyObject *self, PyObject *arguments);
