// Registers thin functions with the real dispatcher, as boxed kernels.
#include <kjit/thin_library.h>
#include <torch/library.h>

#include <kjit/operator_blocks.h>

#include "slots.h"

namespace kjit::thin {
namespace {

using c10::detail::infer_schema::ArgumentDef;

struct Converter {
    void *(*load)(Slots &slots, c10::IValue &source);
    c10::IValue (*box)(void *value);
    ArgumentDef definition;
};

template <class Value> void *load(Slots &slots, c10::IValue &source) {
    if constexpr (std::is_same_v<Value, c10::IntArrayRef>)
        return &slots.add<Value>(slots.add<std::vector<int64_t>>(c10::impl::ivalue_to_arg<Value, false>::call(source)));
    else if constexpr (std::is_same_v<Value, std::string_view>)
        return &slots.add<Value>(source.toStringView());
    else
        return &slots.add<Value>(std::move(source).to<Value>());
}

template <class Value> c10::IValue box(void *value) { return c10::IValue(std::move(*static_cast<Value *>(value))); }

#define CONVERTER(...)                                                                                                 \
    {load<__VA_ARGS__>, box<__VA_ARGS__>,                                                                              \
     ArgumentDef(&c10::getTypePtrCopy<__VA_ARGS__>, &c10::getFakeTypePtrCopy<__VA_ARGS__>)},
constexpr Converter CONVERTERS[] = {KJIT_OPERATOR_TYPES(CONVERTER)};

struct BoxedKernel final : c10::OperatorKernel {
    Function function;

    explicit BoxedKernel(const Function &given) : function(given) {}

    struct Results final : Receiver {
        const unsigned char *type;
        torch::jit::Stack *stack;
        void receive(void *value) override { stack->push_back(CONVERTERS[*type++].box(value)); }
    };

    void operator()(const c10::OperatorHandle &, c10::DispatchKeySet, torch::jit::Stack *stack) const {
        size_t first = stack->size() - function.parameter_count;
        Slots slots;
        void *arguments[MAX_VALUES];
        for (size_t i = 0; i < function.parameter_count; i++)
            arguments[i] = CONVERTERS[function.parameter_types[i]].load(slots, (*stack)[first + i]);
        Results results;
        results.type = function.result_types;
        results.stack = stack;
        function.call(function.callable, arguments, results);
        stack->erase(stack->begin() + first, stack->begin() + first + function.parameter_count);
    }
};

std::vector<ArgumentDef> definitions(const unsigned char *codes, size_t count) {
    std::vector<ArgumentDef> list;
    for (size_t i = 0; i < count; i++) list.push_back(CONVERTERS[codes[i]].definition);
    return list;
}

// With a schema, the dispatcher checks the function against its operator, and can define an operator by name alone.
// No public constructor takes one, hence -fno-access-control.
torch::CppFunction boxed(const Function &function) {
    auto result = torch::CppFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(function));
    result.schema_ = std::make_unique<c10::FunctionSchema>(
        c10::detail::infer_schema::make_function_schema(definitions(function.parameter_types, function.parameter_count),
                                                        definitions(function.result_types, function.result_count)));
    return result;
}

torch::Library &real(void *library) { return *static_cast<torch::Library *>(library); }

} // namespace

Library &Library::def(const char *schema) { return def(schema, Tags()); }
Library &Library::def(const char *schema, const Tags &tags) { return real(real_).def(schema, tags), *this; }

Library &Library::set_python_module(const char *name, const char *context) {
    return real(real_).set_python_module(name, context), *this;
}

Library &Library::define(const char *name_or_schema, const Function &function) {
    return real(real_).def(name_or_schema, boxed(function)), *this;
}

Library &Library::implement(const char *name, const Function &function) {
    return real(real_).impl(name, boxed(function)), *this;
}

Library &Library::implement(const char *name, c10::DispatchKey key, const Function &function) {
    return real(real_).impl(name, key, boxed(function)), *this;
}

Library &Library::implement(const char *name, c10::DeviceType device, const Function &function) {
    return real(real_).impl(name, device, boxed(function)), *this;
}

LibraryInit::LibraryInit(Library::Kind kind, void (*fill)(Library &), const char *space,
                         std::optional<c10::DispatchKey> key, const char *file, uint32_t line) {
    constexpr torch::Library::Kind KINDS[] = {torch::Library::DEF, torch::Library::IMPL, torch::Library::FRAGMENT};
    auto fill_real = [fill](torch::Library &library) {
        Library thin(&library);
        fill(thin);
    };
    OperatorBlockInit(KINDS[kind], fill_real, space, key, file, line);
}

} // namespace kjit::thin

namespace kjit {
[[gnu::visibility("hidden")]] void add_operator_block(std::function<std::shared_ptr<void>()> run) {
    add_block(std::move(run)); // a failure is met again, and reported, when the loader registers the operators
}
} // namespace kjit
