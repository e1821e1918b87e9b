#include "daemon/toolchain/nvcc_flags.h"

#include <ctype.h>

static const char NAME_CHARACTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

typedef enum {
    IGNORE,
    DEVICE,
    FRONT_END,
    STREAM,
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
    {"-I --include-path", true, INCLUDE_DIR, "-I"},
    {"-isystem --system-include", true, INCLUDE_DIR, "-isystem"},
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
    {"-Xcudafe", true, FRONT_END, NULL},
    {"-default-stream --default-stream", true, STREAM, NULL},
    // These bear on how nvcc itself runs, packs and links.
    {"-t --threads -split-compile --split-compile -Xfatbin --fatbin-options -m --machine -x --x -l -L --offload-arch "
     "-cudart --cudart -compress-mode --compress-mode",
     true, IGNORE, NULL},
    // NVRTC is always in these modes.
    {"-expt-relaxed-constexpr --expt-relaxed-constexpr -expt-extended-lambda --expt-extended-lambda -extended-lambda "
     "--extended-lambda -allow-unsupported-compiler --allow-unsupported-compiler -Wno-deprecated-gpu-targets "
     "--Wno-deprecated-gpu-targets -Wno-deprecated-declarations",
     false, IGNORE, NULL},
    {"-default-device --device-as-default-execution-space -device-int128 --device-int128 -c -cubin --cubin "
     "-forward-unknown-to-host-compiler --forward-unknown-to-host-compiler -rdc=false --relocatable-device-code=false "
     "-v --verbose",
     false, IGNORE, NULL},
};

static void add_architectures(Arena *arena, NvccFlags *flags, const char *value) {
    for (const char *at = value; (at = strchr(at, '_')); at++)
        ADD(arena, &flags->architectures, arena_format(arena, "sm%.*s", (int)strspn(at, "_0123456789af"), at));
}

static Strings listed(Arena *arena, const char *value) {
    return strings_split(arena, replace_all(arena, value, ",", " "), ' ');
}

// nvcc splits a value at commas, unless they are quoted or follow a backslash, which it then drops.
static Strings comma_list(Arena *arena, const char *value) {
    Strings items = {0};
    Text item = text_new(arena);
    bool is_quoted = false;
    for (const char *at = value;; at++) {
        if (*at && (*at != ',' || is_quoted)) {
            is_quoted ^= *at == '"';
            at += *at == '\\' && at[1] && (!is_quoted || strchr("\"\\", at[1]));
            text_add_bytes(&item, at, 1);
            continue;
        }
        if (item.size) ADD(arena, &items, item.data);
        if (!*at) return items;
        item = text_new(arena);
    }
}

// -DF(x,y)=x+y is one macro to NVRTC and hiprtc, whose users write it so.
static void add_macros(Arena *arena, NvccFlags *flags, const char *spelling, const char *value) {
    Strings items = comma_list(arena, value);
    bool are_names = true;
    EACH(item, items) {
        size_t length = strcspn(*item, "=(");
        are_names &= length && !isdigit((unsigned char)**item) && strspn(*item, NAME_CHARACTERS) == length;
        are_names &= !strchr(*item, '(') == !strchr(*item, ')');
    }
    if (!are_names || strpbrk(value, "$`")) flags->unclear = arena_format(arena, "%s%s", spelling, value);
    if (!are_names) items = (Strings){&value, 1, 0};
    EACH(item, items) ADD(arena, &flags->macros, arena_format(arena, "%s%s", spelling, *item));
}

static void add_folders(Task *task, NvccFlags *flags, const char *spelling, const char *value) {
    Strings items = comma_list(task->arena, value);
    EACH(item, items) {
        ADD(task->arena, &flags->include_dirs, client_path(task, *item));
        ADD(task->arena, &flags->search, spelling, client_path(task, *item));
    }
}

static void apply(Task *task, NvccFlags *flags, size_t option, const char *value) {
    Arena *arena = task->arena;
    const char *spelling = OPTIONS[option].spelling;
    const char *spelled = arena_format(arena, "%s%s", spelling ? spelling : "", value);
    Meaning meaning = OPTIONS[option].meaning;
    flags->debug |= meaning == DEBUG;
    flags->line_info |= meaning == LINE_INFO;
    switch (meaning) {
    case IGNORE: break;
    case DEBUG:
    case LINE_INFO:
    case DEVICE: ADD(arena, &flags->device, spelled); break;
    case FRONT_END:
        if (!starts_with_any(value, "--diag --display_error_number")) flags->beyond_nvrtc = value;
        break;
    case STREAM:
        if (equal(value, "per-thread")) ADD(arena, &flags->macros, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1");
        break;
    case MACRO: add_macros(arena, flags, spelling, value); break;
    case INCLUDE_DIR: add_folders(task, flags, spelling, value); break;
    case PREINCLUDE: strings_extend(arena, &flags->preincludes, comma_list(arena, value)); break;
    case STANDARD: flags->standard = value; break;
    case HOST:
        ADD(arena, &flags->host, spelled);
        if (starts_with(spelled, "-O")) flags->level = spelled;
        break;
    case HOST_LIST:
        strings_extend(arena, &flags->host, listed(arena, value));
        if (strpbrk(value, "\\\"'$`")) flags->unclear = value;
        break;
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
        const char *value = OPTIONS[option].takes_value ? next : "";
        if (!value) return 0;
        apply(task, flags, option, value);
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
    for (size_t i = 0, taken; i < given.count; i += taken ? taken : 1) {
        const char *flag = given.items[i] + strspn(given.items[i], " ");
        taken = *flag ? parse_flag(task, &flags, flag, i + 1 < given.count ? given.items[i + 1] : NULL) : 1;
        if (!taken && !flags.unknown) flags.unknown = flag;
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
