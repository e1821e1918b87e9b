"""Autograd's declarations as a layer over the core: precompiled with it, or read as text after it."""

import json
import subprocess
from pathlib import Path

import pytest
import torch

from extension_support import build, module_with, routes, unique
from kjit.cpp_extension import last_build
from prepared import Pool

SCALED = """
    using namespace torch::autograd;
    struct Scaled : Function<Scaled> {
        static variable_list forward(AutogradContext *context, at::Tensor x, int64_t factor) {
            context->save_for_backward({x});
            context->saved_data["factor"] = factor;
            at::Tensor signs = x.sign();
            context->mark_non_differentiable({signs});
            return {factor * x * x, signs};
        }
        static variable_list backward(AutogradContext *context, variable_list given) {
            int64_t factor = context->saved_data["factor"].toInt();
            return {2 * factor * context->get_saved_variables()[0] * given[0], at::Tensor()};
        }
    };
    variable_list f(at::Tensor x, int64_t factor) { return Scaled::apply(x, factor); }
"""
# It has what the helper can't foresee: a class without linkage, a node of its own, and implicit and defaulted members.
PRIVATE = """#include <torch/extension.h>
    using namespace torch::autograd;
    namespace {
    struct Refusing : Function<Refusing> {
        static at::Tensor forward(AutogradContext *, at::Tensor x) { return x.clone(); }
        static variable_list backward(AutogradContext *, variable_list) { TORCH_CHECK(false, "no gradient"); }
    };
    struct Negating : Node {
        variable_list apply(variable_list &&given) override { return {-given[0]}; }
    };
    const std::string NAME = Negating().name();
    }
    at::Tensor refuse(at::Tensor x) { return Refusing::apply(x); }
    std::string describe(at::Tensor x) {
        VariableInfo first(x), second;
        second = first;
        InputMetadata metadata(x), copy = metadata;
        int64_t negated = Negating().apply({x})[0].sum().item<int64_t>();
        return c10::str(NAME, " ", second.size[0], " ", copy.shape_as_dim_vector()[0], " ", negated);
    }
"""
BOTH = f"""#include <torch/extension.h>
    {SCALED}
    at::Tensor refuse(at::Tensor);
    std::string describe(at::Tensor);
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{ m.def("f", f).def("refuse", refuse).def("describe", describe); }}
"""


def check_scaled(module, files=1):
    assert routes() == ["lean"] * files, last_build()
    x = torch.tensor([-1.0, 2.0], requires_grad=True)
    y, signs = module.f(x, 3)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist(), signs.tolist(), signs.requires_grad) == ([3, 12], [-6, 12], [-1, 1], False)


def test_the_library_is_the_same_whether_or_not_the_layer_was_precompiled(
    tmp_path, monkeypatch, capfd, pool, fresh_cache
):
    Pool(pool.folder, fresh_cache).take()
    monkeypatch.setenv("KJIT_LOG", "1")
    monkeypatch.setenv("KJIT_JOBS", "1")  # so that no header is made afterwards
    name, libraries = unique("scaled"), []
    for is_precompiled in (True, False):
        module = build(tmp_path, {"a.cpp": BOTH, "b.cpp": PRIVATE}, name)
        check_scaled(module, files=2)
        assert module.describe(torch.ones(3)) == "(anonymous namespace)::Negating 3 3 -3"
        with pytest.raises(RuntimeError, match="no gradient"):
            module.refuse(torch.ones(1, requires_grad=True)).backward()
        log = capfd.readouterr().err
        assert "/autograd.o" in log and "made helper" not in log
        assert "made object" in log and "made headers" not in log and ("/layer.h" not in log) == is_precompiled
        libraries.append(Path(last_build().path).read_bytes())
        for entry in json.loads(subprocess.check_output(["kjit", "cache", "ls", "--json"]))["entries"]:
            if entry["kind"] in ("object", "link", "extension") or entry["name"] == "lean, with autograd":
                subprocess.run(["kjit", "cache", "rm", entry["key"]], check=True)
    assert libraries[0] == libraries[1]


def test_a_source_may_need_nothing_of_the_helper(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_LOG", "1")
    source = "#include <torch/extension.h>\nusing torch::autograd::AutogradContext, torch::autograd::Function;"
    build(tmp_path, {"a.cpp": source}, is_python_module=False)
    assert routes() == ["lean"] and "/autograd.o" in capfd.readouterr().err


def test_flags_that_shape_code_get_the_layer_as_text(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("KJIT_LOG", "1")
    check_scaled(build(tmp_path, {"a.cpp": module_with(SCALED)}, extra_cflags=["-O1"]))
    assert "/layer.h" in capfd.readouterr().err


def test_a_source_may_specialise_what_the_layer_has_instantiated(tmp_path, monkeypatch):
    monkeypatch.setenv("KJIT_JOBS", "1")
    body = """
        template <> at::IValue torch::dynamo::autograd::IValuePacker<bool>::pack(const bool &) { return 77; }
        using torch::autograd::AutogradContext, torch::autograd::Function;
        int64_t f() { return torch::dynamo::autograd::IValuePacker<bool>::pack(true).toInt(); }
    """
    assert build(tmp_path, {"a.cpp": module_with(body)}).f() == 77
    assert routes() == ["lean"]
