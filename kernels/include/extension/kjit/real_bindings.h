// What <torch/extension.h> has of Python and pybind11, for a lean source that the thin layer can't take.
// Every converter must be here: pybind11 takes a type without one for a class of the user's, and says nothing.
#include <torch/csrc/utils/pybind.h>

#include <torch/csrc/Exceptions.h>
