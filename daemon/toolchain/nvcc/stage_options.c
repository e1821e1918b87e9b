#include "daemon/toolchain/nvcc/stage_options.h"

#include <ctype.h>
#include <fnmatch.h>

// A row is a run of options, each a shell pattern. Where NVRTC's option ends in "=", the last one's value follows.
typedef struct {
    const char *options, *for_nvrtc;
} Equivalent;

// cudafe++ and cicc are one front end, and are given these alike.
static const Equivalent FRONT_END[] = {
    // Which host compiler it imitates, and how it words and passes on what it reads.
    {"--gnu_version=*"},
    {"--clang"},
    {"--clang_version=*"},
    {"--unicode_source_kind=UTF-8"},
    {"--unsigned_chars"},
    {"--unsigned_wchar_t"},
    {"--arm_cross_compiler"},
    {"--host-arch=*"},
    {"--display_error_number"},
    {"--brief_diagnostics"},
    {"--context_limit=*"},
    {"--gen_module_id_file"},
    {"--frandom-seed *"},
    {"--m64"},
    {"--parse_templates"},
    // NVRTC is always in these modes, or the file that needs one is left to nvcc.
    {"--c++[0-9][0-9]"},
    {"--allow_managed"},
    {"--relaxed_constexpr"},
    {"--extended-lambda"},
    {"--simt-only"},
    {"--debug_mode"},
    {"--pending_instantiations=*"},
    // The linkage of stubs, which are kjit's own: see has_private_stubs.
    {"--static-host-stub"},
    {"--host-stub-linkage-explicit"},
    {"--device-hidden-visibility"},
    // NVRTC knows diagnostics by number only.
    {"-w", "--disable-warnings"},
    {"--diag_suppress [0-9]*", "--diag-suppress="},
    {"--diag_warn [0-9]*", "--diag-warn="},
    {"--diag_error [0-9]*", "--diag-error="},
    {"--diag_* [!-]*"},
    {"--diag_*=*"},
    {NULL},
};

static const Equivalent CICC[] = {
    // As whole runs, so that --use_fast_math with one of its parts turned off is left to cicc.
    {"-ftz=1 -prec_div=0 -prec_sqrt=0 -fmad=1 -fast-math --gen_div_approx_ftz", "--use_fast_math"},
    {"-g -O0", "--device-debug"},
    {"-ftz=1", "--ftz=true"},
    {"-prec_div=0", "--prec-div=false"},
    {"-prec_sqrt=0", "--prec-sqrt=false"},
    {"-fmad=0", "--fmad=false"},
    {"-maxreg *", "--maxrregcount="},
    {"-generate-line-info", "--generate-line-info"},
    {"-kernel-params-are-restrict", "--restrict"},
    {"-extra-device-vectorization", "--extra-device-vectorization"},
    {"--Ofast-compile=*", "--Ofast-compile="},
    // NVRTC's defaults, and its target.
    {"-ftz=0"},
    {"-prec_div=1"},
    {"-prec_sqrt=1"},
    {"-fmad=1"},
    {"-arch compute_*"},
    {"-m64"},
    {"--no-version-ident"},
    {"-tused"},
    {NULL},
};

// NVRTC passes on any option to its own ptxas, and adds these two itself.
static const Equivalent PTXAS[] = {{"-arch=*"}, {"-m64"}, {NULL}};

// Returns how many options the row takes, or 0.
static size_t match(const char *patterns, const char *const *options) {
    for (size_t count = 1; *options; count++, options++) {
        char pattern[32] = "";
        size_t length = strcspn(patterns, " ");
        memcpy(pattern, patterns, length < sizeof pattern ? length : sizeof pattern - 1);
        if (fnmatch(pattern, *options, 0) != 0) return 0;
        if (!patterns[length]) return count;
        patterns += length + 1;
    }
    return 0;
}

// Returns how many options it took: 0 when the table lacks the first.
static size_t translate(Arena *arena, const Equivalent *table, const char *const *options, Strings *for_nvrtc) {
    for (const Equivalent *row = table; row->options; row++) {
        size_t count = match(row->options, options);
        if (!count) continue;
        const char *last = options[count - 1], *value = strchr(last, '=') ? strchr(last, '=') + 1 : last;
        if (row->for_nvrtc)
            ADD(arena, for_nvrtc,
                arena_format(arena, "%s%s", row->for_nvrtc, ends_with(row->for_nvrtc, "=") ? value : ""));
        return count;
    }
    return 0;
}

static void read_cicc(Arena *arena, const Stage *cicc, NvccFlags *flags) {
    for (const char **option = cicc->options.items; option && *option;) {
        if (starts_with(*option, "--c++") && isdigit((unsigned char)(*option)[5])) flags->standard = *option + 2;
        size_t count = translate(arena, FRONT_END, option, &flags->device);
        if (!count) count = translate(arena, CICC, option, &flags->device);
        if (!count && !flags->beyond_nvrtc) flags->beyond_nvrtc = *option;
        option += count ? count : 1;
    }
    flags->debug = strings_contain(cicc->options, "-g");
    flags->line_info = strings_contain(cicc->options, "-generate-line-info");
}

NvccFlags flags_from_stages(Arena *arena, const NvccPasses *passes) {
    NvccFlags flags = {0};
    const Stage *cicc = NULL, *ptxas = NULL; // no flag of nvcc's is for one architecture alone
    EACH(stage, passes->stages.list) {
        if (stage->kind == STAGE_CICC) cicc = stage;
        if (stage->kind == STAGE_PTXAS) ptxas = stage;
    }
    if (cicc) read_cicc(arena, cicc, &flags);
    for (const char **option = ptxas ? ptxas->options.items : NULL; option && *option; option++) {
        if (!translate(arena, PTXAS, option, &flags.device))
            ADD(arena, &flags.device, arena_format(arena, "--ptxas-options=%s", *option));
    }
    return flags;
}

const char *unknown_cudafe_option(Arena *arena, const NvccPasses *passes) {
    Strings unused = {0};
    for (const char **option = passes->cudafe->options.items; option && *option;) {
        size_t count = translate(arena, FRONT_END, option, &unused);
        if (!count) return *option;
        option += count;
    }
    return NULL;
}
