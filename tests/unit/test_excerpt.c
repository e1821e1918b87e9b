// What the lean route takes from headers, for constructs that the installed PyTorch may not have.
#include "daemon/compile/headers/excerpt.h"
#include "daemon/compile/headers/indexer.h"
#include "daemon/compile/headers/late_overloads.h"
#include "tests/unit/unit.h"

static const char CORE[] =
    "struct PyObject; namespace c10 { template <class T, class = void> struct Traits {};"
    "struct Tensor { int add(int); }; template <class T> struct Box { Box() : a{1}, b{2} { show(a); b.poke(a); } T a, "
    "b; };"
    "template <class T> T &&forward(T &x) noexcept { return c10::move(x); } inline void plain(const Tensor t) { "
    "once(t); } }";

static HeaderIndex index_of(Arena *arena, const char *beyond_core) {
    const char *text = arena_format(arena,
                                    "# 1 \"/torch/c10/core.h\" 1\n%s\n#pragma kjit group libtorch\n"
                                    "# 1 \"/torch/c10/rest.h\" 1\n%s\n",
                                    CORE, beyond_core);
    Bytes block;
    assert_null(index_headers(arena, string_bytes(text), "/torch", (Strings){0}, true, &block).why);
    return index_view(block);
}

static const char *precompiled_text(HeaderIndex index) { return index.strings + index.header->core_text; }

static const char *excerpt_for(Arena *arena, HeaderIndex index, const char *source) {
    Excerpt excerpt = take_excerpt(arena, &index, tokenize(arena, string_bytes(source), "a.cpp"), ~0U);
    assert_null(excerpt.reason.why);
    return excerpt.text;
}

static void a_class_brings_the_templates_that_it_befriends(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    HeaderIndex index = index_of(arena, "namespace c10 { template <class T> T peek(T *inside); int size(int other);"
                                        "template <class T> class Box { friend T peek<T>(T *); int size(); }; }");
    const char *text = excerpt_for(arena, index, "c10::Box<int> box;");
    assert_non_null(strstr(text, "T peek(T *inside);"));
    assert_null(strstr(text, "int size(int other);"));
}

static void an_iterator_brings_the_hooks_that_ranges_call(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    HeaderIndex index = index_of(arena, "namespace c10 { struct Cursor {}; int iter_move(const Cursor &); }");
    assert_non_null(strstr(excerpt_for(arena, index, "c10::Cursor cursor;"), "iter_move"));
    assert_string_equal(excerpt_for(arena, index, "int x;"), "");
}

static void a_sources_own_namespace_is_not_pytorchs_of_that_name(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    HeaderIndex index = index_of(arena, "namespace c10::detail { struct Arg {}; }");
    assert_string_equal(excerpt_for(arena, index, "namespace mine::detail { template <class Arg> Arg f(); }"), "");
    static const char *const users[] = {"namespace detail { c10::detail::Arg x; }",
                                        "namespace c10 { namespace detail { Arg x; } }",
                                        "namespace mine::detail {} using namespace c10; detail::Arg x;"};
    for (size_t i = 0; i < COUNT(users); i++) assert_non_null(strstr(excerpt_for(arena, index, users[i]), "Arg"));
}

static void names_of_two_kinds_that_differ_in_one_letter_stay_apart(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    HeaderIndex index = index_of(arena, "namespace c10 { void pop(int); }");
    for (int letter = 'q'; letter <= 'z'; letter++)
        assert_string_equal(excerpt_for(arena, index, arena_format(arena, "int x = std::po%c(2, 3);", letter)), "");
}

static HeaderIndex index_with_traits_if(Arena *arena, const char *condition) {
    return index_of(arena, arena_format(arena,
                                        "namespace torch::autograd { struct Node {}; } namespace c10 {"
                                        "template <class T> struct Traits<T, std::enable_if_t<%s>> { int special; }; }",
                                        condition));
}

static void a_specialisation_for_subclasses_comes_with_their_base(void **state) {
    Arena *arena = &((Bench *)*state)->arena;
    HeaderIndex index = index_with_traits_if(arena, "std::is_base_of_v<torch::autograd::Node, std::remove_cv_t<T>>");
    assert_null(strstr(precompiled_text(index), "Node"));
    assert_non_null(strstr(excerpt_for(arena, index, "struct Mine : torch::autograd::Node {};"), "special"));
}

static void a_specialisation_that_other_classes_can_match_is_always_there(void **state) {
    static const char *const conditions[] = {"!std::is_base_of_v<torch::autograd::Node, T>",
                                             "std::is_base_of_v<torch::autograd::Node, T> || sizeof(T) == 1"};
    Arena *arena = &((Bench *)*state)->arena;
    for (size_t i = 0; i < COUNT(conditions); i++)
        assert_non_null(strstr(precompiled_text(index_with_traits_if(arena, conditions[i])), "special"));
}

// Gives the source itself if it is misjudged, for the failure to show.
static const char *judged(Arena *arena, const char *source, bool may_be_found) {
    HeaderIndex index = index_of(arena, "namespace c10 { using Alias = Tensor; }");
    bool is_noticed = find_late_overload(arena, &index, tokenize(arena, string_bytes(source), "a.cpp"));
    return is_noticed == may_be_found ? "as expected" : source;
}

static void what_a_template_of_the_core_may_find_is_noticed(void **state) {
    static const char *const sources[] = {
        "namespace c10 { void show(Tensor t); }",
        "namespace c10 { void show(const Alias &t, Other *more = nullptr); }",
        "using Mine = c10::Tensor; namespace c10 { void show(Mine t); }",
        "namespace c10 { using mine::show; }",
        "void show(PyObject *object);",
        "inline namespace v1 { void show(PyObject *__restrict__ object); }",
        "template <class Any> void show(Any value);",
        "namespace mine { bool operator<(c10::Tensor a, c10::Tensor b); }",
        "namespace mine { template <class> struct Box; bool operator<(c10::Box<int> a, c10::Box<int> b); }",
        "namespace mine { template <class> struct Box; } using c10::Box; bool operator<(Box<int> a, Box<int> b);",
        "template <class Any> struct c10::Traits<Any *> {};",
        "template <> c10::Box<int>::Box() {}",
        "namespace c10 { INSTALLED_MACRO(void show(Tensor t);) }",
        "}",
    };
    for (size_t i = 0; i < COUNT(sources); i++)
        assert_string_equal(judged(&((Bench *)*state)->arena, sources[i], true), "as expected");
}

static void what_none_can_find_is_harmless(void **state) {
    static const char *const sources[] = {
        "namespace c10 { void add(Tensor), poke(Tensor); void move(Tensor); void forward(Tensor); void once(Tensor); }",
        "void show(c10::Tensor t, int64_t count);",
        "namespace mine { template <class Any> void show(Any value); }",
        "template <class Any> __global__ void show(Any *values);",
        "struct Mine {}; namespace c10 { void show(Mine); } template <> struct c10::Traits<Mine> {};",
        "float4 operator+(const float4 &a, float b);",
        "namespace mine { using other::show; template <class> struct Traits; template <> struct Traits<int> {}; }",
        "namespace mine { template <class> struct Box; template <class Any> bool operator<(Box<Any> a, Any b); }",
        "template <class Any> struct Own; template <> struct Own<int> {};",
        "struct Mine { void show(c10::Tensor); }; void Mine::show(PyObject *object) {}",
    };
    for (size_t i = 0; i < COUNT(sources); i++)
        assert_string_equal(judged(&((Bench *)*state)->arena, sources[i], false), "as expected");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BENCH(a_class_brings_the_templates_that_it_befriends),
        ON_BENCH(an_iterator_brings_the_hooks_that_ranges_call),
        ON_BENCH(a_sources_own_namespace_is_not_pytorchs_of_that_name),
        ON_BENCH(names_of_two_kinds_that_differ_in_one_letter_stay_apart),
        ON_BENCH(a_specialisation_for_subclasses_comes_with_their_base),
        ON_BENCH(a_specialisation_that_other_classes_can_match_is_always_there),
        ON_BENCH(what_a_template_of_the_core_may_find_is_noticed),
        ON_BENCH(what_none_can_find_is_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
