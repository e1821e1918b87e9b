// Element types: their names in the protocol, and conversion of numbers to them.
#pragma once

#include "include/kjit.h"

const char *dtype_name(kjit_dtype dtype);
kjit_dtype dtype_named(const char *name); // KJIT_UNTYPED for NULL, KJIT_OTHER_DTYPE for an unknown name
size_t dtype_size(kjit_dtype dtype);

// Writes a KJIT_ARG_INT, _UINT or _FLOAT as `dtype`. Gives KJIT_ERROR_TYPE or _OVERFLOW, with no message.
kjit_status convert_number(const kjit_arg *number, kjit_dtype dtype, void *out);
