#include "daemon/toolchain/nvcc_flags.h"

typedef enum {
    IGNORE,
    DEVICE,
    DEBUG,
    LINE_INFO,
    MACRO,
    INCLUDE_DIR,
    PREINCLUDE,
    STANDARD,
    HOST,
    HOST_LIST,
    ARCHITECTURE,
    PTXAS
} Meaning;

// A value follows after "=" or a space, as the next flag, or directly where the option is a single letter.
static const struct {
    const char *names;
    bool takes_value;
    Meaning meaning;
    const char *spelling;
} OPTIONS[] = {
    {"-D --define-macro", true, MACRO, "-D"},
    {"-U --undefine-macro", true, MACRO, "-U"},
    {"-I --include-path -isystem --system-include", true, INCLUDE_DIR, NULL},
    {"-include --pre-include", true, PREINCLUDE, NULL},
    {"-std --std", true, STANDARD, NULL},
    {"-O --optimize", true, HOST, "-O"},
    {"-g --debug", false, HOST, "-g"},
    {"-Xcompiler --compiler-options", true, HOST_LIST, NULL},
    {"-arch --gpu-architecture -gencode --generate-code -code --gpu-code", true, ARCHITECTURE, NULL},
    {"-Xptxas --ptxas-options", true, PTXAS, NULL},
    {"-G --device-debug", false, DEBUG, "--device-debug"},
    {"-lineinfo --generate-line-info", false, LINE_INFO, "--generate-line-info"},
    {"-res-usage --resource-usage", false, DEVICE, "--ptxas-options=-v"},
    {"-use_fast_math --use_fast_math -use-fast-math --use-fast-math", false, DEVICE, "--use_fast_math"},
    {"-extra-device-vectorization --extra-device-vectorization", false, DEVICE, "--extra-device-vectorization"},
    {"-restrict --restrict", false, DEVICE, "--restrict"},
    {"-w --disable-warnings", false, DEVICE, "--disable-warnings"},
    {"-maxrregcount --maxrregcount", true, DEVICE, "--maxrregcount="},
    {"-ftz --ftz", true, DEVICE, "--ftz="},
    {"-fmad --fmad", true, DEVICE, "--fmad="},
    {"-prec-div --prec-div", true, DEVICE, "--prec-div="},
    {"-prec-sqrt --prec-sqrt", true, DEVICE, "--prec-sqrt="},
    {"-dopt --dopt", true, DEVICE, "--dopt="},
    {"-Ofc --Ofast-compile", true, DEVICE, "--Ofast-compile="},
    {"-diag-suppress --diag-suppress", true, DEVICE, "--diag-suppress="},
    {"-diag-warn --diag-warn", true, DEVICE, "--diag-warn="},
    {"-diag-error --diag-error", true, DEVICE, "--diag-error="},
    {"-t --threads -split-compile --split-compile -Xfatbin --fatbin-options -Xcudafe -m --machine -x --x -l -L "
     "--offload-arch",
     true, IGNORE, NULL},
    {"-expt-relaxed-constexpr --expt-relaxed-constexpr -expt-extended-lambda --expt-extended-lambda -extended-lambda "
     "--extended-lambda -default-device --device-as-default-execution-space -device-int128 --device-int128 -c -cubin "
     "--cubin -allow-unsupported-compiler --allow-unsupported-compiler -Wno-deprecated-gpu-targets "
     "--Wno-deprecated-gpu-targets -Wno-deprecated-declarations -forward-unknown-to-host-compiler "
     "--forward-unknown-to-host-compiler -rdc=false --relocatable-device-code=false -v --verbose",
     false, IGNORE, NULL},
};

static void add_architectures(Arena *arena, NvccFlags *flags, const char *value) {
    for (const char *at = value; (at = strchr(at, '_')); at++)
        ADD(arena, &flags->architectures, arena_format(arena, "sm%.*s", (int)strspn(at, "_0123456789af"), at));
}

static Strings listed(Arena *arena, const char *value) {
    return strings_split(arena, replace_all(arena, value, ",", " "), ' ');
}

static void apply(Task *task, NvccFlags *flags, size_t option, const char *value) {
    Arena *arena = task->arena;
    const char *spelled = arena_format(arena, "%s%s", OPTIONS[option].spelling ? OPTIONS[option].spelling : "", value);
    flags->debug |= OPTIONS[option].meaning == DEBUG;
    flags->line_info |= OPTIONS[option].meaning == LINE_INFO;
    switch (OPTIONS[option].meaning) {
    case IGNORE: break;
    case DEBUG:
    case LINE_INFO:
    case DEVICE: ADD(arena, &flags->device, spelled); break;
    case MACRO: ADD(arena, &flags->macros, spelled); break;
    case INCLUDE_DIR: ADD(arena, &flags->include_dirs, client_path(task, value)); break;
    case PREINCLUDE: ADD(arena, &flags->preincludes, value); break;
    case STANDARD: flags->standard = value; break;
    case HOST: ADD(arena, &flags->host, spelled); break;
    case HOST_LIST: strings_extend(arena, &flags->host, listed(arena, value)); break;
    case ARCHITECTURE: add_architectures(arena, flags, value); break;
    case PTXAS: {
        Strings parts = listed(arena, value);
        EACH(part, parts) ADD(arena, &flags->device, arena_format(arena, "--ptxas-options=%s", *part));
    }
    }
}

// The option whose name is the flag's first `length` bytes, or COUNT(OPTIONS).
static size_t find_option(const char *flag, size_t length) {
    size_t option = 0;
    while (option < COUNT(OPTIONS) && !word_in_list(flag, length, OPTIONS[option].names)) option++;
    return option;
}

// Returns how many flags it took: 0 when it doesn't know the first.
static size_t parse_flag(Task *task, NvccFlags *flags, const char *flag, const char *next) {
    size_t option = find_option(flag, strlen(flag));
    if (option < COUNT(OPTIONS)) {
        if (OPTIONS[option].takes_value && !next) return 0;
        apply(task, flags, option, OPTIONS[option].takes_value ? next : "");
        return OPTIONS[option].takes_value ? 2 : 1;
    }
    size_t length = strcspn(flag, "= ");
    option = flag[length] ? find_option(flag, length) : COUNT(OPTIONS);
    const char *value = flag + length + (flag[length] != '\0');
    if (option == COUNT(OPTIONS) && flag[0] == '-' && flag[1] &&
        (strchr("DUILl", flag[1]) || strspn(flag + 2, "0123456789"))) {
        option = find_option(flag, 2);
        value = flag + 2;
    }
    if (option == COUNT(OPTIONS) || !OPTIONS[option].takes_value) return 0;
    apply(task, flags, option, value + strspn(value, " "));
    return 1;
}

NvccFlags parse_nvcc_flags(Task *task, Strings given) {
    NvccFlags flags = {0};
    for (size_t i = 0, taken = 1; i < given.count && taken; i += taken) {
        const char *flag = given.items[i] + strspn(given.items[i], " ");
        taken = *flag ? parse_flag(task, &flags, flag, i + 1 < given.count ? given.items[i + 1] : NULL) : 1;
        if (!taken) flags.unknown = flag;
    }
    return flags;
}

bool names_its_sources(const NvccFlags *flags, const char *target) {
    EACH(flag, flags->host) {
        if (equal(target, "cpu") && (starts_with(*flag, "-g") || starts_with(*flag, "-fsanitize"))) return true;
    }
    return flags->debug || flags->line_info;
}

const char *standard_from_17(const NvccFlags *flags) {
    return flags->standard && starts_with(flags->standard, "c++2") ? flags->standard : "c++17";
}

const char *refine_target(const NvccFlags *flags, const char *target) {
    EACH(architecture, flags->architectures) {
        if (starts_with(*architecture, target) && one_of(*architecture + strlen(target), "a f")) return *architecture;
    }
    return target;
}
