#include "daemon/compile/flags.h"

#include "daemon/compile/compilation.h"

#define FORCED_HEADERS "-include -imacros --pre-include"
#define SEARCHED_FOLDERS "-I -isystem -iquote -idirafter --include-path --system-include"

static const struct {
    const char *beginnings, *why;
} UNFOLLOWED[] = {
    {"-M -Wp,-M -save-temps --save-temps -gsplit-dwarf --coverage -coverage -ftest-coverage -fstack-usage -fdump- "
     "-fcallgraph-info -aux-info -fopt-info -fsave-optimization-record -ftime-trace --serialize-diagnostics -Wa,-a "
     "-Wa,--MD -fdiagnostics-format -fdiagnostics-add-output -fdiagnostics-set-output -dumpdir -dumpbase "
     "--fdevice-time-trace -fdevice-time-trace",
     "writes another file"},
    {"@ -optf --options-file -specs --specs --config -B -wrapper -fplugin -fpass-plugin -Xclang -fprofile- "
     "-fauto-profile -fbranch-probabilities -fmodule -fcxx-modules -fpch- -Winvalid-pch -include-pch -fpreprocessed "
     "-ivfsoverlay -Wp,-I -Wp,-i -Xpreprocessor --include= -Wa,-I -show-src --show-src -fno-integrated-as "
     "-fopenmp-targets -foffload",
     "reads files that no depfile lists"},
    {"-ftime-report -fmem-report -print- --print- -dump -### --help --version -fsyntax-only -fcompare-debug",
     "asks for a report"},
};

// Under these nvcc does something besides its stages, or other than compile.
static const char NVCC_UNFOLLOWED[] =
    "-v --verbose -dryrun --dryrun -keep --keep -save-temps --save-temps -clean --clean-targets -time --time -run "
    "--run -V --version -h --help -E --preprocess -cuda --cuda -M --generate-dependencies -MM "
    "--generate-nonsystem-dependencies -dlink --device-link -lib --lib -odir --output-directory -src-in-ptx "
    "--source-in-ptx -fdevice-time-trace --fdevice-time-trace -objtemp --objdir-as-tempdir -optix-ir --optix-ir "
    "-ltoir --ltoir -arch-ls --list-gpu-arch -code-ls --list-gpu-code";

const char *option_value(const char *const *word, const char *names) {
    size_t length = strcspn(*word, "=");
    if (!word_in_list(*word, length, names)) return NULL;
    return (*word)[length] ? *word + length + 1 : word[1];
}

const char *forced_header(const char *const *word) { return option_value(word, FORCED_HEADERS); }

const char *included_path(const char *const *word) {
    const char *path = option_value(word, SEARCHED_FOLDERS " " FORCED_HEADERS);
    if (path) return path;
    return starts_with(*word, "-isystem/")          ? strchr(*word, '/')
           : starts_with(*word, "-I") && (*word)[2] ? *word + 2
                                                    : NULL;
}

bool takes_next_word(const char *word) {
    if (strchr(word, '=')) return false;
    return starts_with(word, "-X") || (starts_with(word, "--") && ends_with(word, "-options")) ||
           one_of(word, SEARCHED_FOLDERS " " FORCED_HEADERS " -D -U --define-macro --undefine-macro -L -l --library "
                                         "--library-path -ccbin --compiler-bindir -x --x -T -u -z -isysroot --sysroot "
                                         "-optf --options-file -arch --gpu-architecture -code --gpu-code -gencode "
                                         "--generate-code -std --std -rdc --relocatable-device-code -cudart --cudart");
}

// As in -fsanitize-ignorelist=FILE, or any such option of a later compiler.
static bool names_a_file(Task *task, const char *word) {
    const char *value = *word != '-' ? word : strchr(word, '=') ? strchr(word, '=') + 1 : "";
    return *value && is_file(client_path(task, value));
}

bool check_tool_options(Task *task, Strings options) {
    for (const char **word = options.items; word && *word; word++) {
        if (included_path(word) || starts_with_any(*word, "-D -U")) {
            word += takes_next_word(*word) && word[1];
            continue;
        }
        for (size_t i = 0; i < COUNT(UNFOLLOWED); i++)
            if (starts_with_any(*word, UNFOLLOWED[i].beginnings))
                return decline(task, "%s %s", *word, UNFOLLOWED[i].why);
        if (names_a_file(task, *word)) return decline(task, "%s names a file", *word);
    }
    return true;
}

bool check_nvcc_option(Task *task, const char *word) {
    return !word_in_list(word, strcspn(word, "="), NVCC_UNFOLLOWED) || decline(task, "nvcc is given %s", word);
}

bool hides_paths_in_output(Strings options) {
    EACH(word, options) {
        bool is_debug = starts_with(*word, "-g") && !starts_with_any(*word, "-g0 -gen_"); // or -generate-line-info
        if (is_debug || starts_with_any(*word, "-flto -emit-llvm -fsanitize= -Wa,-g")) return true;
    }
    return false;
}

Strings folders_searched(Task *task, const Compilation *compilation, Strings options) {
    Strings folders = environment_include_dirs(task);
    for (const char **word = options.items; *word; word++) {
        const char *folder = included_path(word) ? client_path(task, included_path(word)) : NULL;
        if (folder && !strings_contain(compilation->installed_dirs, folder)) ADD(task->arena, &folders, folder);
    }
    return folders;
}
