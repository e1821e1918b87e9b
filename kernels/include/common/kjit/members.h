// Spells where a struct's member lies in a kernel's name, which the daemon reads back. C++11.
#pragma once

#include <kjit/signature.h>

namespace kjit {

template <int Number> struct Index {};
template <int Number> struct Rank : Rank<Number - 1> {};
template <> struct Rank<0> {};

// An array of any depth as its element and their count, which is 0 for what is no array.
template <class _T> struct Flat {
    typedef decltype(describe((void (*)(_T))0)) Element;
    static constexpr unsigned long count = 0;
};
template <class _T, unsigned long _N> struct Flat<_T[_N]> : Flat<_T> {
    static constexpr unsigned long count = _N * (Flat<_T>::count ? Flat<_T>::count : 1);
};
template <class _T, class Class, unsigned long = sizeof(_T)> Flat<_T> flatten(_T Class::*);

template <unsigned long Offset, unsigned long Count, class Element> struct Member {};
struct Unaddressable {}; // a bit-field or a reference
struct Absent {};

template <class Struct, int Number> struct Offset;
template <int Number> Absent find(const void *, Index<Number>, Rank<0>);

} // namespace kjit

template <int Number, class Found> __global__ void kjit_member() {}

// In order of rank: a data member; a static member or a function; any other thing of that name.
#define KJIT_MEMBER(number, name)                                                                                      \
    namespace kjit {                                                                                                   \
    template <class _S> struct Offset<_S, number> { static constexpr unsigned long value = offsetof(_S, name); };      \
    template <class _S, class _F = decltype(flatten(&_S::name))>                                                       \
    Member<Offset<_S, number>::value, _F::count, typename _F::Element> find(_S *, Index<number>, Rank<3>);             \
    template <class _S, class = decltype(&_S::name)> Absent find(_S *, Index<number>, Rank<2>);                        \
    template <class _S, class = decltype(((_S *)0)->name)> Unaddressable find(_S *, Index<number>, Rank<1>);           \
    }
