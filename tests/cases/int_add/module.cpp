#include "sum.h"
#include <torch/extension.h>

torch::Tensor total(torch::Tensor x, torch::Tensor y) {
    int count = x.size(0);
    auto out = torch::zeros({count}, torch::TensorOptions().dtype(torch::kInt32).device(torch::kCUDA));
    sum_ints((int *)x.data_ptr(), (int *)y.data_ptr(), (int *)out.data_ptr(), count);
    return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("total", &total, "Sum of two int vectors"); }
