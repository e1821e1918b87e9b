// How a lean source and the helpers, which hold the real pybind11 and dispatcher code, describe a function to each
// other.
#pragma once

#include <ATen/core/Tensor.h>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

// Types that both pybind11 and the dispatcher convert.
// clang-format off
#define KJIT_OPERATOR_TYPES(X) \
    X(at::Tensor) X(bool) X(long) X(double) X(std::string) X(std::string_view) X(c10::Scalar) X(c10::ScalarType) \
    X(c10::Device) X(c10::IntArrayRef) X(std::optional<at::Tensor>) X(std::optional<bool>) X(std::optional<long>) \
    X(std::optional<double>) X(std::optional<std::string>) X(std::optional<c10::ScalarType>) \
    X(std::optional<c10::Device>) X(std::vector<at::Tensor>) X(std::vector<long>) X(std::vector<double>) \
    X(std::vector<std::string>)
// Types that only pybind11 converts.
#define KJIT_PYTHON_ONLY_TYPES(X) \
    X(signed char) X(unsigned char) X(short) X(unsigned short) X(int) X(unsigned) X(unsigned long) X(long long) \
    X(unsigned long long) X(float) X(std::optional<int>) X(std::optional<float>) X(std::optional<std::vector<long>>) \
    X(std::vector<int>) X(std::vector<float>) X(std::vector<bool>) X(std::vector<unsigned long>) \
    X(std::vector<unsigned char>) \
    X(std::vector<std::optional<at::Tensor>>) X(std::vector<std::vector<at::Tensor>>) X(std::vector<std::vector<long>>) \
    X(std::optional<const at::Tensor>) X(at::Generator) X(std::optional<at::Generator>)
// clang-format on

#pragma GCC visibility push(hidden)
namespace kjit::thin {

// A type's place in the lists above.
template <class Unsupported> struct TypeCode;
constexpr int CODE_BASE = __COUNTER__ + 1;
#define KJIT_TYPE_CODE(...)                                                                                            \
    template <> struct TypeCode<__VA_ARGS__> { static constexpr unsigned char value = __COUNTER__ - CODE_BASE; };
KJIT_OPERATOR_TYPES(KJIT_TYPE_CODE)
constexpr unsigned char OPERATOR_TYPE_COUNT = TypeCode<std::vector<std::string>>::value + 1;
KJIT_PYTHON_ONLY_TYPES(KJIT_TYPE_CODE)
#undef KJIT_TYPE_CODE

template <class T> constexpr unsigned char type_code = TypeCode<std::remove_cv_t<std::remove_reference_t<T>>>::value;

constexpr size_t MAX_VALUES = 64;

// Is given a function's results one by one, and may move from them.
struct Receiver {
    virtual void receive(void *value) = 0;
};

struct Function {
    void *callable;
    void (*call)(void *callable, void **arguments, Receiver &results);
    const unsigned char *parameter_types, *result_types;
    size_t parameter_count, result_count;
    bool returns_tuple;
};

template <size_t Arity, bool SuitsOperators> struct Described : Function {
    static constexpr size_t arity = Arity;
    static constexpr bool suits_operators = SuitsOperators;
};

template <class... Values> struct TypeList {
    static_assert(sizeof...(Values) <= MAX_VALUES);
    static constexpr size_t count = sizeof...(Values);
    static constexpr unsigned char codes[count + 1] = {type_code<Values>...};
    static constexpr bool suits_operators = ((type_code<Values> < OPERATOR_TYPE_COUNT) && ...);
};

template <class Value> void hand_over(Value value, Receiver &results) { results.receive(&value); }

template <class Result> struct Results : TypeList<Result> {
    static constexpr bool is_tuple = false;
    static void send(Result result, Receiver &results) { results.receive(&result); }
};
template <> struct Results<void> : TypeList<> { static constexpr bool is_tuple = false; };
template <class Tuple, class Places, class... Items> struct TupleResults;
template <class Tuple, size_t... Place, class... Items>
struct TupleResults<Tuple, std::index_sequence<Place...>, Items...> : TypeList<Items...> {
    static constexpr bool is_tuple = true;
    static void send(Tuple result, Receiver &results) {
        (hand_over<std::decay_t<Items>>(std::get<Place>(std::move(result)), results), ...);
    }
};
template <class First, class... Rest> struct Results<std::tuple<First, Rest...>>
    : TupleResults<std::tuple<First, Rest...>, std::index_sequence_for<First, Rest...>, First, Rest...> {};

template <class Callable, class Result, class... Parameters, size_t... Place>
auto describe_places(Callable callable, Result (*)(Parameters...), std::index_sequence<Place...>) {
    using Inputs = TypeList<Parameters...>;
    using Outputs = Results<std::decay_t<Result>>;
    auto call = [](void *held, [[maybe_unused]] void **arguments, [[maybe_unused]] Receiver &results) {
        Callable &target = *static_cast<Callable *>(held);
        if constexpr (std::is_void_v<Result>)
            target(static_cast<Parameters &&>(*static_cast<std::decay_t<Parameters> *>(arguments[Place]))...);
        else
            Outputs::send(
                target(static_cast<Parameters &&>(*static_cast<std::decay_t<Parameters> *>(arguments[Place]))...),
                results);
    };
    return Described<Inputs::count, (Inputs::suits_operators && Outputs::suits_operators)>{
        {new Callable(std::move(callable)), call, Inputs::codes, Outputs::codes, Inputs::count, Outputs::count,
         Outputs::is_tuple}};
}

template <class Result, class... Parameters> using Pointer = Result (*)(Parameters...);
template <class Class, class Result, class... Parameters>
Pointer<Result, Parameters...> signature_of(Result (Class::*)(Parameters...) const);
template <class Class, class Result, class... Parameters>
Pointer<Result, Parameters...> signature_of(Result (Class::*)(Parameters...));

template <class Result, class... Parameters> auto describe(Result (*function)(Parameters...)) {
    return describe_places(function, function, std::index_sequence_for<Parameters...>());
}
template <class Lambda, class Result, class... Parameters>
auto describe_as(Lambda lambda, Result (*signature)(Parameters...)) {
    return describe_places(std::move(lambda), signature, std::index_sequence_for<Parameters...>());
}
template <class Lambda, class Signature = decltype(signature_of(&Lambda::operator()))> auto describe(Lambda lambda) {
    return describe_as(std::move(lambda), Signature());
}

at::Tensor make_variable(at::Tensor data, bool requires_grad, bool allow_tensor_metadata_change);

} // namespace kjit::thin
#pragma GCC visibility pop
