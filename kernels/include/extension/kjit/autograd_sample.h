// Ends the precompiled autograd layer. Most of the templates that a custom function instantiates don't depend on its
// class, so this one instantiates them for all. Nothing calls it, and no code is generated for it.
namespace kjit {

struct SampleFunction : torch::autograd::Function<SampleFunction> {
    using List = torch::autograd::variable_list;
    static at::Tensor forward(torch::autograd::AutogradContext *, at::Tensor x) { return x; }
    static List backward(torch::autograd::AutogradContext *, List gradients) { return gradients; }
};

inline at::Tensor apply_sample_function(at::Tensor x) { return SampleFunction::apply(x); }

} // namespace kjit
