"""Seeded CUDA programs that lean on what a splitter could get wrong.

A program is a namespace in each of two files. Its features each declare something and give expressions. Those are
evaluated on the host, in a kernel and, if constant, in a device variable, so that they can be compared with no GPU too.
"""

import random
from dataclasses import dataclass, field

SLOTS = 64
SCALARS = ["char", "short", "int", "long", "float", "double", "unsigned char", "int64_t", "bool", "uint16_t"]
HEADERS = ["algorithm", "array", "cstdint", "limits", "string", "tuple", "type_traits", "utility"]
TORCH_HEADERS = ["ATen/OpMathType.h", "ATen/core/Reduction.h", "ATen/cuda/DeviceUtils.cuh", "c10/core/ScalarType.h"]

FLAGS = ["-DNDEBUG", "-DFROM_FLAG=7", "-U__CUDA_NO_HALF_OPERATORS__", "-O3", "-lineinfo", "-maxrregcount=40"]
FLAGS += ["-Xptxas=-O1", "-Xcompiler=-fvisibility-inlines-hidden"]
# NVRTC can't take fast maths with a part of it turned off, so a build has one of these.
ARITHMETIC = ["--use_fast_math", "--fmad=false", "--ftz=true", "--prec-div=false", "--fmad=true"]
# Each would need PyTorch's headers precompiled anew, so they are for files without those.
DIALECTS = ["-std=c++20", "-Xcompiler=-fno-strict-aliasing", "--default-stream=per-thread"]

# An edit is of one kind throughout a file, since any other change would hide a key that misses it.
EDITS = ["lines", "overload", "specialisation", "kernel", "host"]


@dataclass(frozen=True)
class Kind:
    """What all the programs of one build may use."""

    gnu: bool = False  # what NVRTC is not trusted with
    torch: bool = False  # PyTorch's names, in the first file
    variables: bool = False  # device variables, which keep a file from being lazy or in shards
    declined: object = None  # one of DECLINED, in the first file, which must have PyTorch's names


@dataclass
class Feature:
    code: str
    constants: list = field(default_factory=list)
    in_kernel: list = field(default_factory=list)
    on_host: list = field(default_factory=list)
    parameter: str = ""  # a type that the kernel takes by value and by pointer, as `value_N` and `pointer_N`
    filling: str = ""  # the host's statements that fill `value_N`
    launches: list = field(default_factory=list)  # of the feature's own kernels, one for each; they change `*out`
    added: dict = field(default_factory=dict)  # the declarations that an edit puts after the code


def layout(pick, kind):
    members = [(pick.choice(SCALARS), f"m{i}") for i in range(pick.randint(1, 5))]
    body = "".join(f"{scalar} {name}; " for scalar, name in members)
    extras = ["", "int twice() const { return 2; }", "std::string text() const { return {}; }", "static int count;"]
    extras += [
        "float rest[3];",
        "struct Inner { char c; double d; } inner;",
        "__device__ int own() const { return 1; }",
    ]
    before, head, after, base, end = "", "", "", "", ""
    if kind.gnu:
        # No [[no_unique_address]] here: nvcc 13.0 copies such a struct with misaligned loads, in any build.
        extras += ["unsigned flag : 3; unsigned more : 9;"]
        head = pick.choice(["", "", "__align__(16)", "alignas(32)", "[[gnu::packed]]", "__attribute__((aligned(8)))"])
        after = "" if head else pick.choice(["", "__attribute__((packed))", "__align__(16)"])
        if not head and not after:
            # Not both: nvcc's own passes disagree about a packed class with a base, and its kernels fault.
            base = pick.choice(["", "", ": Empty_N", ": Padded_N"])
            if not base:
                before, end = pick.choice([("", ""), ("\n#pragma pack(push, 2)\n", "\n#pragma pack(pop)\n")])
    code = "struct Empty_N {}; struct Padded_N { int a; char b; Padded_N() {} };" if kind.gnu else ""
    code += f"{before} struct {head} S_N {base} {{ {body} {' '.join(pick.sample(extras, 2))} }} {after}; {end}"
    return Feature(
        code,
        constants=["sizeof(S_N)", "alignof(S_N)"],
        in_kernel=[f"value_N.{name} + 2 * pointer_N[1].{name}" for _, name in members],
        parameter="S_N",
        filling="".join(f"value_N.{name} = {pick.randint(1, 99)}; " for _, name in members),
    )


def host_members(pick, kind):
    choices = ["~B_N() {}", "B_N(const B_N &) {}", "B_N() {}", "B_N(const char *) {}", "void set(float) {}", ""]
    choices += ["B_N &operator=(const B_N &) { return *this; }", "virtual void show() const {}" if kind.gnu else ""]
    code = f"struct B_N {{ int a; char b; {pick.choice(choices)} }};"
    constants = ["sizeof(B_N)", "std::is_trivially_copyable_v<B_N>", "__is_aggregate(B_N)" if kind.gnu else "0"]
    if kind.gnu:
        code += "struct D_N : B_N { char c; };"
        constants.append("sizeof(D_N)")
    return Feature(code, constants)


def overloads(pick, kind):
    spaces = ["", "__host__ __device__", "__device__", "constexpr", "inline"]
    scalars = pick.sample(["char", "int", "long", "float", "double"], pick.randint(1, 4))
    code = "template <class T> __host__ __device__ char f_N(T) { return 1; }\n"
    for size, scalar in enumerate(scalars, 2):
        code += f"struct R{size}_N {{ char bytes[{size}]; }};"
        code += f"static {pick.choice(spaces)} R{size}_N f_N({scalar}) {{ return {{}}; }}\n"
    sizes = [f"sizeof(f_N({value}))" for value in ["'a'", "1", "1L", "1.f", "1.", "1u"]]
    return Feature(code, sizes, added={"overload": "long f_N(unsigned);"})


def shadowing(pick, kind):
    outer, inner = pick.sample(range(2, 99), 2)
    spelling = pick.choice(
        ["const int T_N(W_N);", "constexpr int T_N{W_N};", "enum { T_N = W_N };", "static const long T_N = W_N;"]
    )
    code = f"constexpr int W_N = {inner}, T_N = {outer}; namespace inner_N {{ {spelling} constexpr int used = T_N; }}"
    code += f"static int local_N = 5; __device__ int hides_N() {{ int local_N = {outer}; return local_N; }}"
    return Feature(code, ["inner_N::used", "T_N"], ["hides_N()"], ["local_N"])


def templates(pick, kind):
    first, second = pick.sample(["int", "float", "char", "double"], 2)
    numbers = pick.sample(range(2, 99), 5)
    code = f"""
        template <class T> struct Trait_N {{ static constexpr int value = {numbers[0]}; }};
        template <> struct Trait_N<{first}> {{
            static constexpr int value = {numbers[1]}; std::string name() {{ return ""; }}
        }};
        template <class T> struct Trait_N<T *> {{ static constexpr int value = {numbers[2]}; }};
        template <class T> constexpr int width_N = 1;
        template <> constexpr int width_N<{second}> = {numbers[3]};
        template <class T> __host__ __device__ int pick_N(T) {{ return 0; }}
        template <> __host__ __device__ int pick_N({first}) {{ return {numbers[4]}; }}
        template <class T> struct Box_N {{ T held; __host__ __device__ constexpr Box_N(T held) : held(held) {{}} }};
        {pick.choice(["", "Box_N(int) -> Box_N<long>;"])}
    """
    constants = [f"Trait_N<{each}>::value + width_N<{each}>" for each in (first, second, "int *")]
    calls = [f"pick_N(({first})1)", f"pick_N(({second})1)"]
    added = {"specialisation": "template <> struct Trait_N<int *> { static constexpr int value = 1; };"}
    return Feature(code, [*constants, "sizeof(Box_N(1))"], calls, calls, added=added)


def macros(pick, kind):
    a, b, c = pick.sample(range(2, 99), 3)
    code = f"""
#define A_N {a}
#define JOIN_N(x, y) x##y
#define LIST_N(X) X(p, {b}) X(q, A_N)
#define DECLARE_N(name, value) constexpr int JOIN_N(name, _N) = value;
#define COUNT_N(...) sizeof((const char *)#__VA_ARGS__) + sizeof(#__VA_ARGS__)
#define COMMA_N ,
        LIST_N(DECLARE_N)
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= {pick.choice([700, 900, 1200])} && INT32_MAX > 5
        constexpr int side_N = {c};
#else
        constexpr int side_N = 1;
#endif
        template <class X, class Y> struct Two_N {{ X x; Y y; }};
    """
    return Feature(code, ["p_N + q_N", "side_N", "COUNT_N(a,  A_N)", "offsetof(Two_N<char COMMA_N long>, y)"])


def standard_types(pick, kind):
    scalars = [pick.choice(SCALARS[:6]) for _ in range(3)]
    name, count = pick.choice([("tuple", 3), ("pair", 2)])
    return Feature(
        f"using Std_N = std::{name}<{', '.join(scalars[:count])}>;",
        constants=["sizeof(Std_N)", "sizeof(std::array<Std_N, 3>)"],
        in_kernel=[f"std::get<{i}>(value_N) + 2 * std::get<{i}>(pointer_N[1])" for i in range(count)],
        parameter="Std_N",
        filling="".join(f"std::get<{i}>(value_N) = {pick.randint(1, 99)}; " for i in range(count)),
    )


def functors(pick, kind):
    factor = pick.randint(2, 9)
    code = f"""
        struct Op_N {{ __device__ float operator()(float x) const {{ return x * {factor}.5f; }} }};
        struct V_N {{ float x; }};
        __host__ __device__ inline V_N operator+(V_N a, V_N b) {{ return {{a.x + {factor} * b.x}}; }}
        template <class F> __device__ float apply_N(F f, float x) {{ return f(x); }}
    """
    total = "(V_N{1} + V_N{2}).x"
    return Feature(code, ["sizeof(Op_N()(1))"], ["apply_N(Op_N(), out[0] + 2)", total], [total])


def unnamed_parameters(pick, kind):
    head, start = pick.choice(
        [
            ("class T, class = std::enable_if_t<std::is_integral_v<T>>", "int, void"),
            ("class T, std::enable_if_t<sizeof(T) == 4, int> = 0", "float, 0"),
            ("int Tile, bool /*causal*/ = false", "2, true"),
            ("class T, class = std::pair<T, int>", "char, std::tuple<>"),
            ("typename, unsigned long = 1, typename = void", "long, 2, int"),
        ]
    )
    default, given = pick.sample(range(2, 99), 2)
    code = f"template <{head}, int Last = {default}> __global__ void tail_N(long *out) {{ *out = *out * 3 + Last; }}"
    instances = [f"{start}, {given}", start.partition(",")[0]][: pick.randint(1, 2)]
    return Feature(code, launches=[f"tail_N<{arguments}><<<1, 1>>>(out)" for arguments in instances])


def references(pick, kind):
    """A reference is to the device's memory: here, to what the twin has left in `*out`."""
    head, parameter, argument = pick.choice(
        [
            ("", "const Cell_N &cell", "*(Cell_N *)out"),
            ("", "Ref_N cell", "*(Cell_N *)out"),
            ("template <class T>", "T &cell", "*(Cell_N *)out"),
            ("template <class T>", "const T &__restrict__ cell", "*(Cell_N *)out"),
            ("", "const Cell_N cell", "Cell_N{5, 6}"),
        ]
    )
    scalars = [pick.choice(SCALARS) for _ in range(pick.randint(0, 12))]  # enough to leave the registers
    code = f"""
        struct Cell_N {{ long first; int second; }};
        using Ref_N = Cell_N &;
        {head} __global__ void refer_N({"".join(f"{each} a{i}, " for i, each in enumerate(scalars))}{parameter},
                                       long *out) {{
            out[SLOTS - 1] += cell.first {"".join(f"+ {i + 2} * a{i}" for i in range(len(scalars)))};
        }}
    """
    arguments = "".join(f"({each}){pick.randint(1, 99)}, " for each in scalars)
    return Feature(code, launches=[f"refer_N<<<1, 1>>>({arguments}{argument}, out)"])


def assertions(pick, kind):
    code = f"""
        __host__ __device__ inline long checked_N(long x) {{ assert((x += {pick.randint(1, 9)}) > -9); return x; }}
#ifdef FROM_FLAG
        constexpr int flag_N = FROM_FLAG;
#elif defined(NDEBUG) || defined(__USE_FAST_MATH__) || __cplusplus > 201703
        constexpr int flag_N = 2;
#else
        constexpr int flag_N = 1;
#endif
        __device__ float ratio_N(float x) {{ return (x * {pick.randint(2, 9)}.1f + 3) / (x + 7) * 1000; }}
    """
    return Feature(code, ["flag_N"], ["checked_N(out[0])", "ratio_N(out[0])"], ["checked_N(1)"])


def explicit_instantiations(pick, kind):
    first, second, threads = *pick.sample(range(2, 99), 2), pick.choice([32, 256])
    code = f"""
        template <class T> struct Span_N {{
            T count; __host__ __device__ T size() const {{ return count + {first}; }} T unused() {{ return {second}; }}
        }};
        template struct Span_N<int>;
        template <class T> __host__ __device__ T twice_N(T x) {{ return x * {second}; }}
        template __host__ __device__ long twice_N<long>(long);
        template <int Step> __global__ void __launch_bounds__({threads}) step_N(long *out) {{ *out = *out * 5 + Step; }}
        template __global__ void step_N<{first}>(long *);
        template <> __global__ void step_N<{second}>(long *out) {{ *out -= {first}; }}
    """
    calls = ["Span_N<int>{3}.size()", "twice_N(2L)"]
    return Feature(code, [], calls, calls, launches=[f"step_N<{each}><<<1, 1>>>(out)" for each in (first, second)])


def unnamed_calls(pick, kind):
    """Functions that only the language or a library calls."""
    a, b, c = pick.sample(range(2, 99), 3)
    code = f"""
        struct Key_N {{ int id; __host__ __device__ constexpr operator int() const {{ return id; }} }};
        struct Row_N {{ int cells[3]; }};
        __host__ __device__ inline const int *begin(const Row_N &row) {{ return row.cells + {pick.randint(0, 1)}; }}
        __host__ __device__ inline const int *end(const Row_N &row) {{ return row.cells + 3; }}
        __host__ __device__ inline int sum_N(Row_N row) {{ int sum = 0; for (int x : row) sum += x; return sum; }}
    """
    reverse = "constexpr bool operator<(const Key_N &a, const Key_N &b) { return a.id > b.id; }"
    calls = [f"std::max(Key_N{{{a}}}, Key_N{{{b}}}).id", f"sum_N(Row_N{{{{{a}, {b}, {c}}}}})"]
    if pick.random() < 0.5:
        return Feature(code + reverse, [], calls, calls)
    return Feature(code, [], calls, calls, added={"overload": reverse})


def library_specialisations(pick, kind):
    digits, result = pick.randint(2, 99), pick.choice(SCALARS[:6])
    code = f"""
        struct Own_N {{ __host__ __device__ operator int() const {{ return 1; }} }};
        struct Facts_N {{ enum {{ digits = {digits} }}; using type = {result}; }};
        }}
        template <> struct std::numeric_limits<SPACE::Own_N> {{
            static constexpr int digits = SPACE::Facts_N::digits;
        }};
        namespace SPACE {{
    """
    common = "} template <> struct std::common_type<SPACE::Own_N, long> { using type = SPACE::Facts_N::type; };"
    common += "namespace SPACE {"
    constants = ["std::numeric_limits<Own_N>::digits", "sizeof(std::common_type_t<Own_N, long>)"]
    if pick.random() < 0.5:
        return Feature(code + common, constants)
    return Feature(code, constants, added={"specialisation": common})


def restored_macros(pick, kind):
    kept, lost = pick.sample(range(2, 99), 2)
    push, pop = pick.choice(
        [
            ('#pragma push_macro("K_N")', '#pragma pop_macro("K_N")'),
            (r'_Pragma("push_macro(\"K_N\")")', r'_Pragma("pop_macro(\"K_N\")")'),
        ]
    )
    code = f"""
#define K_N {kept}
{push}
#undef K_N
#define K_N {lost}
{pop}
    """
    return Feature(code, ["K_N"])


def small_things(pick, kind):
    code = "struct Node_N { char value; struct Node_N *next; }; namespace names_N { constexpr int at = 3, c10 = 4; }"
    on_host = [f"{pick.choice(['exp10', 'j0', 'rsqrt', 'sqrt', 'abs'])}(2.f) * 1000", "min(1u, -1)"]
    if kind.variables:
        code += f"{pick.choice(['__constant__', '__device__'])} int count_N = {pick.randint(1, 99)};"
        on_host.append("count_N")
    constants = ["sizeof(NULL)", "sizeof(Node_N)", "names_N::at + names_N::c10"]
    return Feature(code, constants, ["__LINE__", "__builtin_LINE()"], [*on_host, "__LINE__", "__builtin_LINE()"])


def torch_constants(pick, kind):
    constant = pick.choice(["at::Reduction::Mean", "at::Reduction::Sum", "(int)c10::ScalarType::Char"])
    code = f"""
        template <int Mode> struct Finish_N {{ static constexpr int id = 1; }};
        template <> struct Finish_N<{constant}> {{ static constexpr int id = {pick.randint(2, 99)}; }};
        template <int Mode> __global__ void finish_N(long *out) {{ *out = *out * 7 + Finish_N<Mode>::id; }}
    """
    launches = [f"finish_N<{constant}><<<1, 1>>>(out)"]
    return Feature(code, ["Finish_N<1>::id + 2 * Finish_N<2>::id"], launches=launches)


def torch_aliases(pick, kind, aliases=("at::opmath_type<c10::Half>", "at::opmath_type<at::BFloat16>", "c10::Half")):
    a, b = pick.sample(range(2, 99), 2)
    code = f"""
        template <class T> constexpr int rank_N = 1;
        template <> constexpr int rank_N<{pick.choice(aliases)}> = {a};
        template <class T> __host__ __device__ char wide_N(T);
        long wide_N({pick.choice(aliases)});
        static int guard_N(int x) {{ TORCH_CHECK(x < {b}, "not ", x); return [&] {{ return x + {a}; }}(); }}
    """
    added = {"specialisation": "template <> constexpr int rank_N<at::opmath_type<double>> = 3;"}
    constants = ["rank_N<float>", "rank_N<double>", "rank_N<at::Half>", "sizeof(wide_N(1.f))"]
    return Feature(code, constants, on_host=["guard_N(1)"], added=added)


def host_aliases(pick, kind):
    return torch_aliases(pick, kind, ["c10::impl::ScalarTypeToCPPTypeT<c10::kFloat>"])


def traits_of_host_types(pick, kind):
    member = pick.choice(["B_N(std::string) {}", "B_N &operator=(const std::string &);"])
    return Feature(f"struct B_N {{ int a; {member} }};", ["std::is_trivially_copyable_v<B_N>", "sizeof(B_N)"])


def torch_numbers(pick, kind):
    scalar, factor = pick.choice(["c10::Half", "c10::BFloat16", "at::Half"]), pick.randint(2, 9)
    code = f"""
        struct Fix_N {{ int v; __device__ Fix_N(int v) : v(v) {{}} __device__ operator int() const {{ return v; }} }};
        template <class T> __global__ void scale_N(long *out, T x) {{
            *out += (at::opmath_type<T>)(x * T({factor}.25f)) * 100 + (float)std::numeric_limits<T>::epsilon() * 1e4f;
        }}
    """
    shuffle = "__device__ inline Fix_N __shfl_down_sync(unsigned, Fix_N x, unsigned, int = warpSize) { return x + 9; }"
    feature = Feature(code, [f"sizeof(at::opmath_type<{scalar}>)"], ["WARP_SHFL_DOWN(Fix_N(3), 0, 32, 1).v"])
    feature.launches = [f"scale_N<<<1, 1>>>(out, {scalar}(1.5f))"]
    if pick.random() < 0.5:
        feature.code += shuffle
    else:
        feature.added = {"overload": shuffle}
    return feature


FEATURES = [layout, layout, host_members, overloads, shadowing, templates, macros, standard_types, functors]
FEATURES += [unnamed_parameters, references, assertions, explicit_instantiations, unnamed_calls]
FEATURES += [library_specialisations, small_things]
TORCH_FEATURES = [torch_aliases, torch_numbers]
# Each makes kjit give the whole file to nvcc, which would hide the other features. So a build has at most one.
DECLINED = [torch_constants, host_aliases, restored_macros, traits_of_host_types]


def numbered(value, seed, n):
    if isinstance(value, str):
        return value.replace("_N", f"_{n}").replace("SPACE", f"p{seed}").replace("SLOTS", str(SLOTS))
    if isinstance(value, dict):
        return {key: numbered(item, seed, n) for key, item in value.items()}
    return [numbered(item, seed, n) for item in value]


def features_of(seed, file, kind):
    pick = random.Random(f"{seed} {file}")
    makers = pick.sample(FEATURES, 4)
    if kind.torch and file == "a":
        makers[-1] = kind.declined or pick.choice(TORCH_FEATURES)
    return [
        Feature(*numbered(vars(make(pick, kind)).values(), seed, f"{seed}{file}{i}")) for i, make in enumerate(makers)
    ]


def program(seed, file, kind, edits):
    """Both files have a template kernel of one name, which does another thing in each."""
    pick = random.Random(f"{seed} {file} whole")
    features = features_of(seed, file, kind)
    constants = [str(seed), *(item for feature in features for item in feature.constants)]
    in_kernel = constants + [item for feature in features for item in feature.in_kernel] + [edits.count("kernel")]
    on_host = constants + [item for feature in features for item in feature.on_host] + [1 + edits.count("host")]
    passed = [(feature, f"{seed}{file}{i}") for i, feature in enumerate(features) if feature.parameter]
    parameters = "".join(
        f", {feature.parameter} value_{n}, const {feature.parameter} *pointer_{n}" for feature, n in passed
    )
    setup = "".join(
        f"{feature.parameter} value_{n}{{}}; {feature.filling}"
        f"auto *pointer_{n} = ({feature.parameter} *)(out + {SLOTS * (i + 1)});"
        f"cudaMemcpy(pointer_{n} + 1, &value_{n}, sizeof value_{n}, cudaMemcpyHostToDevice);\n"
        for i, (feature, n) in enumerate(passed)
    )
    arguments = "".join(f", value_{n}, pointer_{n}" for _, n in passed)
    launches = "".join(f"{launch};" for feature in features for launch in feature.launches)
    linkage, more_lines = pick.choice(["", "static"]), "\n" * edits.count("lines")

    def stores(values):
        return "".join(f"out[{i}] = (long)({value});\n" for i, value in enumerate(values, 1))

    code = "\n".join(feature.code + "".join(feature.added.get(edit, "") for edit in edits) for feature in features)
    variable = f"__device__ long seen_{file}[] = {{{', '.join(f'(long)({item})' for item in constants)}}};"
    return f"""
        namespace p{seed} {{
        {code}
        {variable if kind.variables else ""}
        template <class T> __global__ void twin(T *out) {{ out[0] += {pick.randint(1, 999)}; {more_lines} }}
        {linkage} __global__ void kernel_{file}(long *out{parameters}) {{ {stores(in_kernel)} }}
        extern "C" void host_{seed}_{file}(long *out) {{ {stores(on_host)} }}
        extern "C" void device_{seed}_{file}(long *out) {{
            {setup} twin<long><<<1, 1>>>(out); {launches} kernel_{file}<<<1, 1>>>(out{arguments});
        }}
        }}
    """


def sources(seeds, kind, edits=()):
    """`edits` are some of EDITS, each at most once. They are made to the first file."""

    def text(file, headers, edits):
        includes = "".join(f"#include <{name}>\n" for name in HEADERS + headers)
        return includes + "".join(program(seed, file, kind, edits) for seed in seeds)

    return {"a.cu": text("a", TORCH_HEADERS if kind.torch else ["cassert"], edits), "b.cu": text("b", ["cassert"], ())}


def kernel_count(seeds, file, kind):
    return sum(2 + sum(len(feature.launches) for feature in features_of(seed, file, kind)) for seed in seeds)


def macro_program(seed):
    """Definitions, and calls whose expansions are to be compared as text."""
    pick = random.Random(seed)
    names = [f"M{seed}_{i}" for i in range(5)]
    arity = {name: pick.choice([None, 1, 2, "..."]) for name in names}

    def call(words, depth):
        name = pick.choice(names)
        if arity[name] is None or depth > 1:
            return name if arity[name] is None else pick.choice(words)
        count = pick.randint(1, 3) if arity[name] == "..." else arity[name]
        choices = [lambda: pick.choice(words), lambda: "", lambda: call(words, depth + 1), lambda: f"({words[0]}, 1)"]
        return f"{name}({', '.join(pick.choice(choices)() for _ in range(count))})"

    lines = []
    for name in names:
        parameters = {None: [], 1: ["x"], 2: ["x", "y"], "...": ["x", "..."]}[arity[name]]
        words = [word for word in parameters if word != "..."] or ["w"]
        pieces = [lambda words=words: pick.choice(words), lambda: pick.choice(["+", "7", "'c'", '"s\\n"', "__LINE__"])]
        pieces += [lambda words=words: call(words, 0), lambda: "left ## right"]
        if parameters:
            pieces.append(lambda: "#x")
        if "..." in parameters:
            pieces += [lambda: "(__VA_ARGS__)", lambda: "(x, ##__VA_ARGS__)", lambda: "#__VA_ARGS__"]
        body = " ".join(pick.choice(pieces)() for _ in range(pick.randint(0, 4)))
        lines.append(f"#define {name}{'(' + ', '.join(parameters) + ')' if parameters else ''} {body}")
    return "\n".join(lines), [call(["a", "b c", "3"], 0) for _ in range(4)]
