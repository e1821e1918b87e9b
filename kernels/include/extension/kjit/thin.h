// Gives the thin layer the names that sources know. daemon/compile/routes/lean.c lists them too.
#pragma once
#pragma GCC system_header

#include <kjit/thin_library.h>
#include <kjit/thin_module.h>

namespace pybind11 {
using arg = kjit::thin::Argument;
using none = kjit::thin::None;
using kw_only = kjit::thin::KeywordsOnly;
using pos_only = kjit::thin::PositionsOnly;
using gil_scoped_release = kjit::thin::ReleaseGil;
template <class Guard> using call_guard = kjit::thin::CallGuard<Guard>;
template <class... Parameters> constexpr kjit::thin::OverloadCast<Parameters...> overload_cast{};
inline namespace literals {
constexpr arg operator""_a(const char *name, size_t) { return arg(name); }
} // namespace literals
} // namespace pybind11
namespace py = pybind11;

namespace torch {
template <class Callable> auto wrap_pybind_function(Callable callable) {
    auto described = kjit::thin::describe(std::move(callable));
    return kjit::thin::Translating<decltype(described)>{described};
}

// The factories call this. The real one needs most of autograd's headers.
namespace autograd {
inline namespace kjit_thin {
inline at::Tensor make_variable(at::Tensor data, bool requires_grad = false, bool allow_tensor_metadata_change = true) {
    return kjit::thin::make_variable(std::move(data), requires_grad, allow_tensor_metadata_change);
}
} // namespace kjit_thin
} // namespace autograd
} // namespace torch

#define PYBIND11_MODULE(name, variable)                                                                                \
    static void pybind11_init_##name(::kjit::thin::Module &);                                                          \
    extern "C" [[gnu::visibility("default")]] _object *PyInit_##name() {                                               \
        return ::kjit::thin::create_module(#name, pybind11_init_##name);                                               \
    }                                                                                                                  \
    void pybind11_init_##name([[maybe_unused]] ::kjit::thin::Module &variable)

#define KJIT_OPERATOR_BLOCK(kind, space, key, variable, function, object)                                              \
    static void function(::kjit::thin::Library &);                                                                     \
    [[gnu::used]] static const ::kjit::thin::LibraryInit object(::kjit::thin::Library::kind, function,                 \
                                                                C10_STRINGIZE(space), key, __FILE__, __LINE__);        \
    void function([[maybe_unused]] ::kjit::thin::Library &variable)
#define KJIT_NUMBERED_BLOCK(kind, space, key, variable, stem, number)                                                  \
    KJIT_OPERATOR_BLOCK(kind, space, key, variable, C10_CONCATENATE(kjit_fill_, number), C10_CONCATENATE(stem, number))

#define TORCH_LIBRARY(space, variable)                                                                                 \
    KJIT_OPERATOR_BLOCK(DEF, space, std::nullopt, variable, TORCH_LIBRARY_init_##space,                                \
                        TORCH_LIBRARY_static_init_##space)
#define TORCH_LIBRARY_FRAGMENT(space, variable)                                                                        \
    KJIT_NUMBERED_BLOCK(FRAGMENT, space, std::nullopt, variable, TORCH_LIBRARY_FRAGMENT_static_init_##space##_,        \
                        __COUNTER__)
#define TORCH_LIBRARY_IMPL(space, key, variable)                                                                       \
    KJIT_NUMBERED_BLOCK(IMPL, space, c10::DispatchKey::key, variable, TORCH_LIBRARY_IMPL_static_init_##space##_,       \
                        __COUNTER__)

// The real one makes the pointer a template argument, which only saves an indirect call.
#define TORCH_FN(function) (function)
