#include "protocol/dtype.h"

#include <math.h>

#include "util/strings.h"

static const struct {
    const char *name;
    size_t size;
} DTYPES[] = {
    [KJIT_UNTYPED] = {"untyped", 0},
    [KJIT_BOOL] = {"bool", 1},
    [KJIT_INT8] = {"int8", 1},
    [KJIT_INT16] = {"int16", 2},
    [KJIT_INT32] = {"int32", 4},
    [KJIT_INT64] = {"int64", 8},
    [KJIT_UINT8] = {"uint8", 1},
    [KJIT_UINT16] = {"uint16", 2},
    [KJIT_UINT32] = {"uint32", 4},
    [KJIT_UINT64] = {"uint64", 8},
    [KJIT_FLOAT16] = {"float16", 2},
    [KJIT_BFLOAT16] = {"bfloat16", 2},
    [KJIT_FLOAT32] = {"float32", 4},
    [KJIT_FLOAT64] = {"float64", 8},
    [KJIT_COMPLEX64] = {"complex64", 8},
    [KJIT_COMPLEX128] = {"complex128", 16},
    [KJIT_FLOAT8_E4M3] = {"float8_e4m3", 1},
    [KJIT_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [KJIT_OTHER_DTYPE] = {"other", 0},
};

const char *dtype_name(kjit_dtype dtype) { return DTYPES[dtype < COUNT(DTYPES) ? dtype : KJIT_OTHER_DTYPE].name; }
size_t dtype_size(kjit_dtype dtype) { return dtype < COUNT(DTYPES) ? DTYPES[dtype].size : 0; }

kjit_dtype dtype_named(const char *name) {
    for (size_t i = 0; i < COUNT(DTYPES); i++)
        if (!name || equal(name, DTYPES[i].name)) return (kjit_dtype)i;
    return KJIT_OTHER_DTYPE;
}

// Rounds once, to nearest and ties to even, into a 16-bit format. False on overflow.
static bool round_to_16_bits(double value, int fraction_bits, uint16_t *bits) {
    int bias = (1 << (14 - fraction_bits)) - 1, infinity = (2 * bias + 1) << fraction_bits, magnitude = 0;
    if (!isfinite(value)) {
        magnitude = isnan(value) ? 0x7FFF : infinity;
    } else if (value != 0) {
        int exponent = ilogb(value) < 1 - bias ? 1 - bias : ilogb(value);
        int significand = (int)nearbyint(ldexp(fabs(value), fraction_bits - exponent));
        magnitude = ((exponent + bias - 1) << fraction_bits) + significand;
        if (magnitude >= infinity) return false;
    }
    *bits = (uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0));
    return true;
}

static kjit_status convert_integer(const kjit_arg *number, kjit_dtype dtype, void *out) {
    if (number->kind == KJIT_ARG_FLOAT) return KJIT_ERROR_TYPE;
    bool is_signed = dtype >= KJIT_INT8 && dtype <= KJIT_INT64;
    uint64_t largest = dtype == KJIT_BOOL ? 1 : UINT64_MAX >> (64 - 8 * DTYPES[dtype].size + is_signed);
    bool negative = number->kind == KJIT_ARG_INT && number->as.integer < 0;
    if (negative ? !is_signed || ~number->as.natural > largest : number->as.natural > largest)
        return KJIT_ERROR_OVERFLOW;
    memcpy(out, &number->as.natural, DTYPES[dtype].size);
    return KJIT_OK;
}

kjit_status convert_number(const kjit_arg *number, kjit_dtype dtype, void *out) {
    if (dtype >= KJIT_BOOL && dtype <= KJIT_UINT64) return convert_integer(number, dtype, out);
    double value = number->kind == KJIT_ARG_FLOAT ? number->as.real
                   : number->kind == KJIT_ARG_INT ? (double)number->as.integer
                                                  : (double)number->as.natural;
    if (dtype == KJIT_FLOAT64) {
        memcpy(out, &value, sizeof value);
    } else if (dtype == KJIT_FLOAT32) {
        float narrow = (float)value;
        if (isinf(narrow) && isfinite(value)) return KJIT_ERROR_OVERFLOW;
        memcpy(out, &narrow, sizeof narrow);
    } else if (dtype == KJIT_FLOAT16 || dtype == KJIT_BFLOAT16) {
        uint16_t bits;
        if (!round_to_16_bits(value, dtype == KJIT_FLOAT16 ? 10 : 7, &bits)) return KJIT_ERROR_OVERFLOW;
        memcpy(out, &bits, sizeof bits);
    } else {
        return KJIT_ERROR_TYPE;
    }
    return KJIT_OK;
}
