// The splitter alone: text in, halves or a reason out.
#include "daemon/extension/split/device_half.h"
#include "daemon/extension/split/guess.h"
#include "daemon/extension/split/nvrtc_limits.h"
#include "tests/unit/unit.h"

static Arena arena;

static bool has_every_header(void *context, const char *header) { return true; }

static Items items_of(const char *text) {
    PreprocessRequest request = {.name = "a.cu", .folder = "/nowhere", .text = string_bytes(text)};
    Tokens tokens;
    Items items;
    assert_null(preprocess(&arena, &request, &tokens).why);
    assert_null(outline(&arena, tokens, &items).why);
    return items;
}

// Without spaces, so that the expectations need not follow the printer's.
static const char *squeezed(Tokens tokens) {
    return replace_all(&arena, spell(&arena, tokens.items, tokens.items + tokens.count), " ", "");
}

static HostHalf host_of(const char *text) {
    HostHalf host;
    assert_null(split_host_half(&arena, items_of(text), &(HostOptions){.has_private_stubs = true}, &host).why);
    return host;
}

static DeviceHalf *device_of(const char *text, const bool *left_out) {
    DeviceHalf *device = NEW(&arena, DeviceHalf);
    *device = (DeviceHalf){.library = {true, has_every_header, has_every_header}, .left_out = left_out};
    assert_null(split_device_half(&arena, items_of(text), (Tokens){0}, device).why);
    return device;
}

static void expect(Tokens tokens, const char *piece, bool is_there) {
    bool is_found = strstr(squeezed(tokens), replace_all(&arena, piece, " ", ""));
    if (is_found != is_there) print_error("for \"%s\", in: %s\n", piece, squeezed(tokens));
    assert_int_equal(is_found, is_there);
}

static void a_kernel_becomes_a_stub_and_a_launch_a_call(void **state) {
    HostHalf host = host_of("__global__ void k(int *x) { *x = 42; }\nvoid run(int *x) { k<<<2, 3>>>(x); }");
    expect(host.tokens, "::kjit::launch<0,", true);
    expect(host.tokens, "(__cudaPushCallConfiguration(2, 3) ? (void)0 : k(x))", true);
    expect(host.tokens, "42", false);
}

static void a_template_kernel_is_private_to_its_file(void **state) {
    HostHalf host = host_of("template <class T> __global__ void k(T) {}\ntemplate <class T> __global__ void other(T);");
    expect(host.tokens, "static __global__ void k", true);
    expect(host.tokens, "static __global__ void other", false);
    assert_string_equal(host.borrowed_templates.items[0], "other");
}

static void a_class_keeps_its_host_functions_as_signatures(void **state) {
    const char *text =
        "struct P { P(const at::Tensor &t) : x(1) {} virtual void show() { puts(0); } ~P() { end(); } int x; };"
        "__global__ void k(P *p) {}";
    Tokens tokens = print_device_half(device_of(text, NULL)).tokens;
    expect(tokens, "P(::kjit::Opaque<", true);
    expect(tokens, "virtual void show(); ~P(); int x;", true);
}

static void a_dropped_name_leaves_a_trap(void **state) {
    const char *text =
        "constexpr int n = 1; struct B { at::Tensor t; };"
        "namespace in { int n; int unused; float f(float x) { return 7; } __global__ void k(B *) { f(n); } }";
    Tokens tokens = print_device_half(device_of(text, NULL)).tokens;
    expect(tokens, "struct B;", true);
    expect(tokens, "namespace n {} float f(float x);", true);
    expect(tokens, "unused", false);
}

static void a_trait_and_a_trap_together_are_declined(void **state) {
    const char *text = "struct P { P(c10::Scalar) {} };\n__device__ bool b = std::is_constructible_v<P, int>;";
    Reason reason = print_device_half(device_of(text, NULL)).reason;
    assert_non_null(strstr(reason.why, "a trait may ask about P"));
    assert_int_equal(reason.line, 1);
}

static void an_assertion_follows_its_types(void **state) {
    const char *text =
        "struct A { int x; }; struct H { int y; }; static_assert(sizeof(A) == 4); static_assert(sizeof(H) == 4);"
        "__global__ void k(A) {}";
    const DeviceHalf *device = device_of(text, NULL);
    expect(print_device_half(device).tokens, "static_assert(sizeof(A)", true);
    expect(print_device_half(device).tokens, "H", false);
    LayoutFacts facts = list_layouts(&device->half);
    assert_int_equal(facts.count, 1);
    assert_string_equal(facts.items->expression,
                        "::kjit::Digest<sizeof(struct ::A), alignof(struct ::A), offsetof(struct ::A, x)>::value");
}

static void a_shard_is_untouched_by_edits_that_it_does_not_reach(void **state) {
    const char *format = "__device__ int f() { return %s; }\n__device__ int g() { return 2; }\n"
                         "__global__ void a(int *x) { *x = f(); }\n__global__ void b(int *x) { *x = g(); }";
    const char *before = arena_format(&arena, format, "1"), *after = arena_format(&arena, format, "1\n+ 5");
    const bool only_a[] = {false, true}, only_b[] = {true, false};
    assert_string_equal(print_device_half(device_of(before, only_b)).shape.hex,
                        print_device_half(device_of(after, only_b)).shape.hex);
    assert_string_not_equal(print_device_half(device_of(before, only_a)).shape.hex,
                            print_device_half(device_of(after, only_a)).shape.hex);
}

// Under AddressSanitizer this also shows that a gap as tall as a kernel's name is long is not read as text.
static void the_height_of_a_gap_changes_neither_guess_nor_shape(void **state) {
    const char *format = "__device__ int f() {%s return 1; }\nvoid host() {%s}"
                         "template <int N> __global__ void scale() {}\nvoid run() { scale<8><<<1, 1>>>(); }";
    Key flat = print_device_half(device_of(arena_format(&arena, format, "", ""), NULL)).shape;
    for (const char *lines = "\n\n\n\n\n\n\n\n"; *lines; lines++) {
        const char *text = arena_format(&arena, format, "", lines);
        assert_string_equal(print_device_half(device_of(text, NULL)).shape.hex, flat.hex);
        HostHalf host = host_of(arena_format(&arena, format, lines, ""));
        Instances guessed;
        assert_true(guess_instances(&arena, &host, &guessed));
        assert_int_equal(guessed.count, 1);
        assert_string_equal(guessed.items->address, "&::scale<8>");
    }
}

static void instances_are_guessed_only_from_literals(void **state) {
    const char *format = "template <int N> __global__ void k() {}\nvoid run() { k<8><<<1, 1>>>(); k<%s><<<1, 1>>>(); }";
    Instances guessed, real = {0};
    HostHalf host = host_of(arena_format(&arena, format, "WIDTH"));
    assert_false(guess_instances(&arena, &host, &guessed));
    host = host_of(arena_format(&arena, format, "16"));
    assert_true(guess_instances(&arena, &host, &guessed));
    PUSH(&arena, &real, (Instance){.address = "&::k<16u>"});
    assert_false(match_guess(&arena, guessed, &real));
    PUSH(&arena, &real, (Instance){.address = "&::k<8u>"});
    assert_true(match_guess(&arena, guessed, &real));
    assert_string_equal(real.items->address, "&::k<8u>");
}

static void nvrtc_has_only_plain_code(void **state) {
    assert_null(why_nvcc_is_better(device_of("struct S { int x; }; __global__ void k(S) {}", NULL), false).why);
    assert_non_null(why_nvcc_is_better(device_of("struct S { int x : 3; }; __global__ void k(S) {}", NULL), false).why);
    const DeviceHalf *shares = device_of("__global__ void k() { __shared__ int s; }", NULL);
    assert_non_null(why_nvcc_is_better(shares, false).why);
    assert_null(why_nvcc_is_better(shares, true).why);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_becomes_a_stub_and_a_launch_a_call),
        cmocka_unit_test(a_template_kernel_is_private_to_its_file),
        cmocka_unit_test(a_class_keeps_its_host_functions_as_signatures),
        cmocka_unit_test(a_dropped_name_leaves_a_trap),
        cmocka_unit_test(a_trait_and_a_trap_together_are_declined),
        cmocka_unit_test(an_assertion_follows_its_types),
        cmocka_unit_test(a_shard_is_untouched_by_edits_that_it_does_not_reach),
        cmocka_unit_test(the_height_of_a_gap_changes_neither_guess_nor_shape),
        cmocka_unit_test(instances_are_guessed_only_from_literals),
        cmocka_unit_test(nvrtc_has_only_plain_code),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
