// NVIDIA's two 8-bit types in software, for cpu and hip, as storage. As in CUDA, a conversion to one stops at its
// largest finite value. constexpr makes these device functions.
#pragma once

typedef unsigned char __nv_fp8_storage_t;

namespace kjit {
template <int Fraction, unsigned Largest> struct Float8 {
    __nv_fp8_storage_t __x;

    Float8() = default;
    template <class _T> explicit constexpr Float8(_T number) : __x(nearest((double)number)) {}

    explicit constexpr operator float() const {
        unsigned rest = __x & 0x7f, exponent = rest >> Fraction, fraction = rest % (1 << Fraction);
        float magnitude = rest > Largest ? (rest == 0x7c ? __builtin_inff() : __builtin_nanf(""))
                          : exponent ? (float)(((1 << Fraction) + fraction) * power_of_two(exponent - bias - Fraction))
                                     : (float)(fraction * power_of_two(1 - bias - Fraction));
        return __x >> 7 ? -magnitude : magnitude;
    }
    explicit constexpr operator double() const { return (float)*this; }
    explicit KJIT_FLOAT8_FUNCTION operator __half() const { return (float)*this; }
    explicit KJIT_FLOAT8_FUNCTION operator __nv_bfloat16() const { return (float)*this; }

  private:
    static constexpr int bias = (1 << (6 - Fraction)) - 1;

    static constexpr double power_of_two(int exponent) { return __builtin_bit_cast(double, (1023LL + exponent) << 52); }

    // Scaled so that the format's last place is 1, the value rounds as an integer does: to nearest, ties to even.
    static constexpr unsigned char nearest(double value) {
        if (value != value) return 0x7f;
        unsigned long long bits = __builtin_bit_cast(unsigned long long, value);
        int exponent = (int)(bits >> 52 & 0x7ff) - 1023, sign = (int)(bits >> 63) << 7;
        if (exponent > bias + 1) return sign | Largest;
        if (exponent < 1 - bias) exponent = 1 - bias;
        unsigned magnitude = ((exponent + bias - 1) << Fraction) +
                             (unsigned)__builtin_rint(__builtin_fabs(value) * power_of_two(Fraction - exponent));
        return sign | (magnitude < Largest ? magnitude : Largest);
    }
};
} // namespace kjit

struct __nv_fp8_e4m3 : kjit::Float8<3, 0x7e> {
    using Float8::Float8;
};
struct __nv_fp8_e5m2 : kjit::Float8<2, 0x7b> {
    using Float8::Float8;
};
#undef KJIT_FLOAT8_FUNCTION
