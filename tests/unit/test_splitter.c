// The splitter alone: text in, halves or a reason out.
#include "daemon/compile/split/device_half.h"
#include "daemon/compile/split/guess.h"
#include "daemon/compile/split/nvrtc_limits.h"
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

static DeviceHalf *device_of(const char *text) {
    DeviceHalf *device = NEW(&arena, DeviceHalf);
    *device = (DeviceHalf){.library = {true, has_every_header, has_every_header}};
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
    Tokens tokens = print_device_half(device_of(text), NULL).tokens;
    expect(tokens, "P(::kjit::Opaque<", true);
    expect(tokens, "virtual void show(); ~P(); int x;", true);
}

static void a_dropped_name_leaves_a_trap(void **state) {
    const char *text =
        "constexpr int n = 1; struct B { at::Tensor t; };"
        "namespace in { int n; int unused; float f(float x) { return 7; } __global__ void k(B *) { f(n); } }";
    Tokens tokens = print_device_half(device_of(text), NULL).tokens;
    expect(tokens, "struct B;", true);
    expect(tokens, "namespace n {} float f(float x);", true);
    expect(tokens, "unused", false);
}

static void a_trait_and_a_trap_together_are_declined(void **state) {
    const char *text = "struct P { P(c10::Scalar) {} };\n__device__ bool b = std::is_constructible_v<P, int>;";
    Reason reason = print_device_half(device_of(text), NULL).reason;
    assert_non_null(strstr(reason.why, "a trait may ask about P"));
    assert_int_equal(reason.line, 1);
}

static void an_assertion_follows_its_types(void **state) {
    const char *text =
        "struct A { int x; }; struct H { int y; }; static_assert(sizeof(A) == 4); static_assert(sizeof(H) == 4);"
        "__global__ void k(A) {}";
    const DeviceHalf *device = device_of(text);
    expect(print_device_half(device, NULL).tokens, "static_assert(sizeof(A)", true);
    expect(print_device_half(device, NULL).tokens, "H", false);
    LayoutFacts facts = list_layouts(&device->half);
    assert_int_equal(facts.count, 1);
    assert_non_null(
        strstr(facts.items->expression, "sizeof(struct ::A), alignof(struct ::A), offsetof(struct ::A, x)"));
}

static void a_shard_is_untouched_by_edits_of_other_kernels(void **state) {
    const char *format = "__global__ void a(int *x) { *x = %s; }\n__global__ void b(int *x) { *x = 2; }";
    const char *before = arena_format(&arena, format, "1"), *after = arena_format(&arena, format, "1\n+ 5");
    const bool only_a[] = {false, true}, only_b[] = {true, false};
    assert_string_equal(print_device_half(device_of(before), only_b).shape.hex,
                        print_device_half(device_of(after), only_b).shape.hex);
    assert_string_not_equal(print_device_half(device_of(before), only_a).shape.hex,
                            print_device_half(device_of(after), only_a).shape.hex);
}

// Why either half can't be had, or "".
static const char *reason_against(const char *declarations, const char *in_kernel, const char *on_host) {
    const char *text =
        arena_format(&arena, "%s\n__global__ void k() { %s; }\nvoid run() { %s; }", declarations, in_kernel, on_host);
    HostHalf host;
    DeviceHalf device = {.library = {true, has_every_header, has_every_header}};
    Reason reason = split_host_half(&arena, items_of(text), &(HostOptions){0}, &host);
    if (!reason.why) reason = split_device_half(&arena, items_of(text), (Tokens){0}, &device);
    if (!reason.why) reason = print_device_half(&device, NULL).reason;
    return reason.why ? reason.why : "";
}

// Each is declined where a kernel uses it, and split where only host code does.
static void what_a_kernel_could_miss_is_declined(void **state) {
    static const char *const cases[][3] = {
        {"template <int> struct S {}; template <> struct S<at::Reduction::Mean> {};", "S<1>()", "form of S"},
        {"template <int> constexpr int v = 1; template <> constexpr int v<1> = at::Reduction::Sum;", "v<1>",
         "form of v"},
        {"struct Base {}; struct Batch : Base { at::Tensor t; };", "(Base *)(Batch *)0", "form of Batch"},
        {"long f(at::DeviceIndex);", "sizeof(f('a'))", "f has types of both"},
        {"template <int> int f(); template <> int f<at::Reduction::Mean>();", "sizeof(f<1>())", "f has types of both"},
        {"struct B { at::Tensor t; }; template <class T, int = sizeof(T)> __device__ int has(T *);", "has((B *)0)",
         "may ask about B"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_non_null(strstr(reason_against(cases[i][0], cases[i][1], ""), cases[i][2]));
        assert_string_equal(reason_against(cases[i][0], "", cases[i][1]), "");
    }
}

static void what_either_half_could_notice_is_declined(void **state) {
    static const char *const cases[][2] = {
        {"template <int N> struct Set { friend constexpr int flag(Tag<N>) { return 1; } };", "defines a friend"},
        {"template <int> struct S {}; template <> struct S<cub::BLOCK_LOAD_DIRECT> {};", "form of S"},
        {"bool converts = std::is_convertible_v<at::Half, __half>;", "may ask about __half"},
        {"int pick(__half); int pick(...); int picked = pick(at::Half());", "may ask about __half"},
        {"__host__ __device__ int shuffle(Fixed, at::DeviceIndex) { return 1; }", "shuffle has types of both"},
        {"template <> struct c10::is_reduced_floating_point<float> {};", "form of is_reduced_floating_point"},
        {"__constant__ float scale(2);", "in parentheses"},
        {"#define NDEBUG\n#include <vector>\n__device__ void f() { assert(0); }", "NDEBUG"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) assert_non_null(strstr(reason_against(cases[i][0], "", ""), cases[i][1]));
}

static void a_function_on_tensors_may_share_a_kernels_name(void **state) {
    const char *both =
        "__device__ float gelu(float x) { return x; } at::Tensor gelu(const at::Tensor &x, c10::Scalar s);";
    assert_string_equal(reason_against(both, "gelu(1); std::is_convertible_v<int, long>", "gelu(at::ones({1}), 1)"),
                        "");
}

static void an_explicit_instantiation_stays_if_it_has_an_attribute(void **state) {
    const DeviceHalf *device = device_of("template <class T> __global__ void k(T) {} template __global__ void k(int);"
                                         "template __launch_bounds__(64) void k(float);");
    expect(print_device_half(device, NULL).tokens, "k(int)", false);
    expect(print_device_half(device, NULL).tokens, "__launch_bounds__(64) void k(float)", true);
    assert_true(device->must_be_one_module);
}

static void a_stub_that_launches_another_instance_is_found(void **state) {
    const char *format = "kjit::Stub<0, 1ul, void (*)(int*), &(void k<int, 4>(int*)), k<int, %d>(int*)::kjit_here>";
    Strings symbols = {0}, right = {0}, wrong = {0};
    Instances instances;
    ADD(&arena, &symbols, "_ZTSstub");
    ADD(&arena, &right, arena_format(&arena, format, 4));
    ADD(&arena, &wrong, arena_format(&arena, format, 8));
    assert_null(read_instances(&arena, symbols, right, &instances));
    assert_non_null(strstr(read_instances(&arena, symbols, wrong, &instances), "another instance's stub"));
}

// Under AddressSanitizer this also shows that a gap as tall as a kernel's name is long is not read as text.
static void the_height_of_a_gap_changes_neither_guess_nor_shape(void **state) {
    const char *format = "__device__ int f() {%s return 1; }\nvoid host() {%s}"
                         "template <int N> __global__ void scale() {}\nvoid run() { scale<8><<<1, 1>>>(); }";
    Key flat = print_device_half(device_of(arena_format(&arena, format, "", "")), NULL).shape;
    for (const char *lines = "\n\n\n\n\n\n\n\n"; *lines; lines++) {
        const char *text = arena_format(&arena, format, "", lines);
        assert_string_equal(print_device_half(device_of(text), NULL).shape.hex, flat.hex);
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
    assert_null(why_nvcc_is_better(device_of("struct S { int x; }; __global__ void k(S) {}"), false).why);
    assert_non_null(why_nvcc_is_better(device_of("struct S { int x : 3; }; __global__ void k(S) {}"), false).why);
    const DeviceHalf *shares = device_of("__global__ void k() { __shared__ int s; }");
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
        cmocka_unit_test(a_shard_is_untouched_by_edits_of_other_kernels),
        cmocka_unit_test(what_a_kernel_could_miss_is_declined),
        cmocka_unit_test(what_either_half_could_notice_is_declined),
        cmocka_unit_test(a_function_on_tensors_may_share_a_kernels_name),
        cmocka_unit_test(an_explicit_instantiation_stays_if_it_has_an_attribute),
        cmocka_unit_test(a_stub_that_launches_another_instance_is_found),
        cmocka_unit_test(the_height_of_a_gap_changes_neither_guess_nor_shape),
        cmocka_unit_test(instances_are_guessed_only_from_literals),
        cmocka_unit_test(nvrtc_has_only_plain_code),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
