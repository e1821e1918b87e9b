// What stands in one half of a .cu file for the types that only the other half has.
#pragma once

namespace kjit {

// A parameter of a function that this half can't call. If the real type might be made from another, so can
// this one, and a call that might have chosen the function then does, or is ambiguous: an error either way.
template <unsigned Spelling, bool Converts> struct Opaque {};
template <unsigned Spelling> struct Opaque<Spelling, true> {
    Opaque() = default;
    template <class Any> Opaque(const Any &);
};

struct Dropped; // the type of a member that was left out, or of such a function's result

} // namespace kjit
