"""Seeded CUDA programs that lean on what a splitter could get wrong.

A program is a namespace in each of two files. Its features each declare something and give expressions. Those are
evaluated on the host, in a kernel and, if constant, in a device variable, so that they can be compared with no GPU too.
"""

import random
from dataclasses import dataclass, field

SLOTS = 64
SCALARS = ["char", "short", "int", "long", "float", "double", "unsigned char", "int64_t", "bool", "uint16_t"]
INCLUDES = "".join(f"#include <{name}>\n" for name in ["array", "cstdint", "string", "tuple", "type_traits", "utility"])


@dataclass
class Feature:
    code: str
    constants: list = field(default_factory=list)
    in_kernel: list = field(default_factory=list)
    on_host: list = field(default_factory=list)
    parameter: str = ""  # a type that the kernel takes by value and by pointer, as `value_N` and `pointer_N`
    filling: str = ""  # the host's statements that fill `value_N`


def layout(pick, n, gnu):
    members = [(pick.choice(SCALARS), f"m{i}") for i in range(pick.randint(1, 5))]
    body = "".join(f"{kind} {name}; " for kind, name in members)
    extras = ["", "int twice() const { return 2; }", "std::string text() const { return {}; }", "static int count;"]
    extras += [
        "float rest[3];",
        "struct Inner { char c; double d; } inner;",
        "__device__ int own() const { return 1; }",
    ]
    before, head, after, base, end = "", "", "", "", ""
    if gnu:
        # No [[no_unique_address]] here: nvcc 13.0 copies such a struct with misaligned loads, in any build.
        extras += ["unsigned flag : 3; unsigned more : 9;"]
        head = pick.choice(["", "", "__align__(16)", "alignas(32)", "[[gnu::packed]]", "__attribute__((aligned(8)))"])
        after = "" if head else pick.choice(["", "__attribute__((packed))", "__align__(16)"])
        if not head and not after:
            # Not both: nvcc's own passes disagree about a packed class with a base, and its kernels fault.
            base = pick.choice(["", "", ": Empty_N", ": Padded_N"])
            if not base:
                before, end = pick.choice([("", ""), ("\n#pragma pack(push, 2)\n", "\n#pragma pack(pop)\n")])
    code = "struct Empty_N {}; struct Padded_N { int a; char b; Padded_N() {} };" if gnu else ""
    code += f"{before} struct {head} S_N {base} {{ {body} {' '.join(pick.sample(extras, 2))} }} {after}; {end}"
    return Feature(
        code,
        constants=["sizeof(S_N)", "alignof(S_N)"],
        in_kernel=[f"value_N.{name} + 2 * pointer_N[1].{name}" for _, name in members],
        parameter="S_N",
        filling="".join(f"value_N.{name} = {pick.randint(1, 99)}; " for _, name in members),
    )


def host_members(pick, n, gnu):
    choices = ["~B_N() {}", "B_N(const B_N &) {}", "B_N() {}", "B_N(std::string) {}", "void set(float) {}", ""]
    choices += ["B_N &operator=(const B_N &) { return *this; }", "virtual void show() const {}" if gnu else ""]
    code = f"struct B_N {{ int a; char b; {pick.choice(choices)} }};"
    constants = ["sizeof(B_N)", "std::is_trivially_copyable_v<B_N>", "__is_aggregate(B_N)" if gnu else "0"]
    if gnu:
        code += "struct D_N : B_N { char c; };"
        constants.append("sizeof(D_N)")
    return Feature(code, constants)


def overloads(pick, n, gnu):
    spaces = ["", "__host__ __device__", "__device__", "constexpr", "inline"]
    kinds = pick.sample(["char", "int", "long", "float", "double"], pick.randint(1, 4))
    code = "template <class T> __host__ __device__ char f_N(T) { return 1; }\n"
    for size, kind in enumerate(kinds, 2):
        code += f"struct R{size}_N {{ char bytes[{size}]; }};"
        code += f"static {pick.choice(spaces)} R{size}_N f_N({kind}) {{ return {{}}; }}\n"
    return Feature(code, [f"sizeof(f_N({value}))" for value in ["'a'", "1", "1L", "1.f", "1.", "1u"]])


def shadowing(pick, n, gnu):
    outer, inner = pick.sample(range(2, 99), 2)
    spelling = pick.choice(
        ["const int T_N(W_N);", "constexpr int T_N{W_N};", "enum { T_N = W_N };", "static const long T_N = W_N;"]
    )
    code = f"constexpr int W_N = {inner}, T_N = {outer}; namespace inner_N {{ {spelling} constexpr int used = T_N; }}"
    code += f"static int local_N = 5; __device__ int hides_N() {{ int local_N = {outer}; return local_N; }}"
    return Feature(code, ["inner_N::used", "T_N"], ["hides_N()"], ["local_N"])


def templates(pick, n, gnu):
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
    constants = [f"Trait_N<{kind}>::value + width_N<{kind}>" for kind in (first, second, "int *")]
    calls = [f"pick_N(({first})1)", f"pick_N(({second})1)"]
    return Feature(code, [*constants, "sizeof(Box_N(1))"], calls, calls)


def macros(pick, n, gnu):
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


def standard_types(pick, n, gnu):
    kinds = [pick.choice(SCALARS[:6]) for _ in range(3)]
    name, count = pick.choice([("tuple", 3), ("pair", 2)])
    return Feature(
        f"using Std_N = std::{name}<{', '.join(kinds[:count])}>;",
        constants=["sizeof(Std_N)", "sizeof(std::array<Std_N, 3>)"],
        in_kernel=[f"std::get<{i}>(value_N) + 2 * std::get<{i}>(pointer_N[1])" for i in range(count)],
        parameter="Std_N",
        filling="".join(f"std::get<{i}>(value_N) = {pick.randint(1, 99)}; " for i in range(count)),
    )


def functors(pick, n, gnu):
    factor = pick.randint(2, 9)
    code = f"""
        struct Op_N {{ __device__ float operator()(float x) const {{ return x * {factor}.5f; }} }};
        struct V_N {{ float x; }};
        __host__ __device__ inline V_N operator+(V_N a, V_N b) {{ return {{a.x + {factor} * b.x}}; }}
        template <class F> __device__ float apply_N(F f, float x) {{ return f(x); }}
    """
    total = "(V_N{1} + V_N{2}).x"
    return Feature(code, ["sizeof(Op_N()(1))"], ["apply_N(Op_N(), out[0] + 2)", total], [total])


FEATURES = [layout, layout, host_members, overloads, shadowing, templates, macros, standard_types, functors]


def numbered(feature, n):
    def rename(value):
        return value.replace("_N", f"_{n}") if isinstance(value, str) else [rename(item) for item in value]

    return Feature(*map(rename, vars(feature).values()))


def program(seed, file, gnu, has_variable):
    """Both files have a template kernel of one name, which does another thing in each."""
    pick = random.Random(f"{seed} {file}")
    names = (f"{seed}{file}{i}" for i in range(99))
    features = [
        numbered(make(pick, name, gnu), name) for make, name in zip(pick.sample(FEATURES, 3), names, strict=False)
    ]
    constants = [item for feature in features for item in feature.constants]
    in_kernel = constants + [item for feature in features for item in feature.in_kernel]
    on_host = constants + [item for feature in features for item in feature.on_host]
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
    linkage = pick.choice(["", "static"])

    def stores(values):
        return "".join(f"out[{i}] = (long)({value});\n" for i, value in enumerate(values, 1))

    code = "\n".join(feature.code for feature in features)
    variable = f"__device__ long seen_{file}[] = {{{', '.join(f'(long)({item})' for item in constants)}}};"
    return f"""
        namespace p{seed} {{
        {code}
        {variable if has_variable else ""}
        template <class T> __global__ void twin(T *out) {{ out[0] += {pick.randint(1, 999)}; }}
        {linkage} __global__ void kernel_{file}(long *out{parameters}) {{ {stores(in_kernel)} }}
        extern "C" void host_{seed}_{file}(long *out) {{ {stores(on_host)} }}
        extern "C" void device_{seed}_{file}(long *out) {{
            {setup} twin<long><<<1, 1>>>(out); kernel_{file}<<<1, 1>>>(out{arguments});
        }}
        }}
    """


def sources(seeds, gnu, has_variables):
    """With `gnu`, the programs use what NVRTC is not trusted with."""
    return {
        f"{file}.cu": INCLUDES + "".join(program(seed, file, gnu, has_variables) for seed in seeds) for file in "ab"
    }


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
