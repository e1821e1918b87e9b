#include "daemon/compile/split/nvrtc_limits.h"

// NVRTC is not in GNU mode: it may ignore an attribute, and lay classes out by other rules.
static const char LAYOUT_WORDS[] = "__attribute__ __attribute __align__ __builtin_align__ alignas no_unique_address "
                                   "gnu virtual __int128 __int128_t __uint128_t wchar_t";

// The names of std:: whose stand-ins tests/backends/test_same_as_nvcc.py holds against nvcc.
static const char EXACT_STANDARD_NAMES[] =
    "size_t ptrdiff_t nullptr_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t uintptr_t intptr_t "
    "numeric_limits min max move forward is_same is_same_v conditional conditional_t enable_if enable_if_t true_type "
    "false_type integral_constant abs fabs sqrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan tanh atan2 floor "
    "ceil "
    "round trunc fmin fmax fmod erf memcpy isnan isinf isfinite signbit array tuple get pair swap is_floating_point "
    "is_floating_point_v is_integral is_integral_v";
// What `using namespace std` may bring in unnamed.
static const char INEXACT_STANDARD_PIECES[] = "complex is_";

static const Token *use_of(const Half *half, const char *names) {
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' ')) {
        const Token *use = table_find(&half->names, names, length);
        if (use) return use;
    }
    return NULL;
}

static Reason about_use(const Half *half, const Token *use, const char *format) {
    return use ? because_of(use, arena_format(half->arena, format, token_string(half->arena, use))) : (Reason){0};
}

Reason why_nvrtc_cannot(const DeviceHalf *device) {
    const Half *half = &device->half;
    const Token *use = use_of(half, "TORCH_CHECK TORCH_INTERNAL_ASSERT");
    if (!use && use_of(half, "c10 at torch")) use = use_of(half, "complex");
    return about_use(half, use, "device code uses PyTorch's %s, which needs nvcc");
}

static const Token *find_doubt(const Part *part) {
    const Item *item = part->item;
    if (!part->is_kept || part->form != FORM_WHOLE) return NULL;
    if (item->kind == ITEM_DIRECTIVE)
        return starts_with(item->begin->text, "#pragma pack") || is(item->begin, "_Pragma") ? item->begin : NULL;

    // struct Derived : Base {...};   int flag : 1;
    const Token *head_end = item->members.count ? item->members.items->begin : item->end;
    bool may_have_colon =
        (item->members.count || is_data_member(part)) && !is_any(item->begin, "public private protected");
    const Token *colon = find_token(item->specifiers, head_end, ": = {");
    if (may_have_colon && colon < head_end && is(colon, ":")) return colon;
    EACH(member, part->members) {
        const Token *doubt = find_doubt(member);
        if (doubt) return doubt;
    }
    for (const Token *at = item->begin; !item->members.count && at + 2 < item->end; at++) {
        if (is(at, "std") && is(at + 1, "::") && !is_any(at + 2, EXACT_STANDARD_NAMES)) return at + 2;
        if (is(at, "long") && is(at + 1, "double")) return at + 1;
        if (at > item->begin && is_any(at, "struct class union") && is_any(at - 1, "{ ; }")) return at; // a local class
    }
    return NULL;
}

Reason why_nvcc_is_better(const DeviceHalf *device, bool has_short_pointers) {
    const Half *half = &device->half;
    const Token *use = has_short_pointers ? NULL : use_of(half, "__shared__ cub");
    if (use) return because_of(use, "NVRTC before 13.5 makes slower code for shared memory");
    use = use_of(half, LAYOUT_WORDS);
    if (!use) use = use_of(half, "thrust");
    if (!use) use = device->unknown_namespace;
    EACH(part, half->parts) {
        bool opens_std = part->is_kept && is_using_directive(part->item) && is(part->item->end - 2, "std");
        if (!use && opens_std && any_name_contains(&half->names, INEXACT_STANDARD_PIECES)) use = part->item->end - 2;
        if (!use) use = find_doubt(part);
    }
    return about_use(half, use, "NVRTC may differ from nvcc on %s");
}
