// Sums up how a compiler lays types out, for comparing the two halves.
#pragma once

namespace kjit {

template <unsigned long Count> constexpr unsigned long digest(const unsigned long (&numbers)[Count]) {
    unsigned long sum = 0;
    for (unsigned long number : numbers) sum = sum * 0x100000001b3UL + number;
    return sum;
}
template <unsigned long... Numbers> struct Digest { static constexpr unsigned long value = digest({1UL, Numbers...}); };

// Of the members of a class template's instance, which the splitter has given this function.
template <class Type, class = unsigned long> struct Offsets : Digest<> {};
template <class Type> struct Offsets<Type, decltype(Type::kjit_offsets())> : Digest<Type::kjit_offsets()> {};
template <class Type, unsigned long Count> struct Offsets<Type[Count], unsigned long> : Offsets<Type> {};

// Of what a pointer leads to, where that has a size.
template <class Type, class = char> struct Target : Offsets<Type> {};
template <class Type> struct Target<Type *, decltype((void)sizeof(Type[1]), char())>
    : Digest<sizeof(Type), alignof(Type), Offsets<Type>::value> {};
template <class Type> struct Target<Type *const> : Target<Type *> {};
template <class Type> struct Target<Type *__restrict__> : Target<Type *> {};

template <class... Types> struct Layout : Digest<sizeof(Types)..., alignof(Types)..., Target<Types>::value...> {};

// What a kernel is given for a parameter: of a reference, the address.
template <class Parameter, class Argument = Parameter> struct Passed {
    typedef Argument Type;
    static constexpr bool is_address = false;
};
template <class Referent, class Argument> struct Passed<Referent &, Argument> {
    typedef Referent *Type;
    static constexpr bool is_address = true;
};

template <class Signature> struct LayoutOf;
template <class... Parameters> struct LayoutOf<void (*)(Parameters...)> : Layout<typename Passed<Parameters>::Type...> {
};

// The daemon reads a number back from the mangled name of one of these.
#if defined(__CUDACC_RTC__)
template <unsigned long Number> __global__ void fact();
#elif defined(__CUDACC__)
template <unsigned long Number> __device__ char fact;
#endif

} // namespace kjit
