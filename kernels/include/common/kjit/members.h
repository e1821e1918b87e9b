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
struct Unaddressable {}; // a bit-field, a reference, or a member of a class that may hide others
struct Absent {};

template <class Struct, class Found, bool = __is_standard_layout(Struct) || __is_aggregate(Struct)> struct IfOpen {
    typedef Found type;
};
template <class Struct, class Found> struct IfOpen<Struct, Found, false> { typedef Unaddressable type; };

template <class _T> struct IfLvalue {};
template <class _T> struct IfLvalue<_T &> { typedef _T type; };

template <class Struct, int Number> struct Offset;
template <int Number> Absent find(const void *, Index<Number>, Rank<0>);

} // namespace kjit

// In order of rank: a data member; a static member or a function; any other object of that name.
#define KJIT_MEMBER(number, name)                                                                                      \
    namespace kjit {                                                                                                   \
    template <class _S> struct Offset<_S, number> { static constexpr unsigned long value = offsetof(_S, name); };      \
    template <class _S, class _F = decltype(flatten(&_S::name))>                                                       \
    typename IfOpen<_S, Member<Offset<_S, number>::value, _F::count, typename _F::Element>>::type                      \
    find(_S *, Index<number>, Rank<3>);                                                                                \
    template <class _S, class = decltype(&_S::name)> Absent find(_S *, Index<number>, Rank<2>);                        \
    template <class _S, class = typename IfLvalue<decltype((((_S *)0)->name))>::type>                                  \
    Unaddressable find(_S *, Index<number>, Rank<1>);                                                                  \
    }
