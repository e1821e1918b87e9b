#include "pairsum.h"
#include <torch/extension.h>

void pairsum(torch::Tensor &out, const torch::Tensor &x, const torch::Tensor &y, int64_t count) {
    start_pairsum((float *)out.data_ptr(), (const float *)x.data_ptr(), (const float *)y.data_ptr(), count);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("pairsum", &pairsum, "out = x + y"); }

TORCH_LIBRARY(pairs, m) { m.def("pairsum", pairsum); }
