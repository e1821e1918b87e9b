#include "daemon/toolchain/nvcc/stages.h"

#include "daemon/build/fingerprint.h"
#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/toolchain/shell_words.h"
#include "util/elf.h"

enum { LARGEST_FORWARDING_SCRIPT = 4096 };

static const char LINE_MARK[] = "#$ ", TEMPORARY_MARK[] = "tmpxft_", DEPFILE_MARK[] = "-- Filter Dependencies -- > ";

// Those that nvcc or its profile reads. CUDA_VISIBLE_DEVICES and its like count only for -arch=native.
static const char VARIABLES[] =
    "PATH LD_LIBRARY_PATH NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN INCLUDES SYSTEM_INCLUDES CUDAFE_FLAGS "
    "NVVM_FLAGS OCG_FLAGS PTXAS_FLAGS CICC_PATH NVVMIR_LIBRARY_DIR";

// /tmp/tmpxft_00002f46_00000000-5_source.ptx becomes STAGE_FOLDER/source.ptx, and a bare name stays bare.
static const char *with_lasting_name(Arena *arena, const char *word) {
    const char *mark = strstr(word, TEMPORARY_MARK), *number = mark ? strchr(mark, '-') : NULL;
    const char *name = number ? strchr(number, '_') : NULL, *slash = strchr(word, '/');
    if (!name) return word;
    if (!slash || slash > mark) return arena_format(arena, "%.*s%s", (int)(mark - word), word, name + 1);
    return arena_format(arena, "%.*s" STAGE_FOLDER "/%s", (int)(slash - word), word, name + 1);
}

static StageKind kind_of(Strings command) {
    const char *name = base_name(command.items[0]);
    if (equal(name, "cudafe++")) return STAGE_CUDAFE;
    if (equal(name, "cicc")) return STAGE_CICC;
    if (equal(name, "ptxas")) return STAGE_PTXAS;
    if (equal(name, "fatbinary")) return STAGE_FATBINARY;
    if (strings_contain(command, "-E")) return STAGE_PREPROCESS;
    return strings_contain(command, "-c") ? STAGE_HOST_COMPILE : STAGE_OTHER;
}

static Stage read_stage(Arena *arena, Strings command) {
    EACH(word, command) *word = with_lasting_name(arena, *word);
    Stage stage = {.kind = kind_of(command), .command = command};
    for (const char **word = command.items + 1; *word; word++) {
        bool names_a_file =
            starts_with(*word, "--") && (ends_with(*word, "_file_name") || ends_with(*word, "_path_name"));
        if (equal(*word, "-o") && word[1])
            stage.output = *++word;
        else if (names_a_file && word[1])
            word++;
        else if (path_below(*word, STAGE_FOLDER))
            stage.input = *word;
        else if (!strstr(*word, "=" STAGE_FOLDER "/")) // as fatbinary names its files
            ADD(arena, &stage.options, *word);
    }
    return stage;
}

static bool read_stages(Task *task, const char *printed, NvccStages *out) {
    Strings lines = strings_split(task->arena, printed, '\n'), command;
    EACH(line, lines) {
        if (!starts_with(*line, LINE_MARK)) {
            ADD(task->arena, &out->warnings, *line);
            continue;
        }
        const char *text = *line + strlen(LINE_MARK);
        if (text[strcspn(text, "= \"/")] == '=') {
            ADD(task->arena, &out->variables, text);
        } else if (starts_with(text, DEPFILE_MARK)) {
            out->depfile = text + strlen(DEPFILE_MARK);
            out->before_depfile = out->list.count;
        } else if (!starts_with(text, "rm ") && !starts_with(text, "-- Filter Dependencies --")) { // nvcc's own work
            if (!shell_words(task, text, out->variables, &command) || !command.count) return false;
            PUSH(task->arena, &out->list, read_stage(task->arena, command));
        }
    }
    out->folder = variable_among(out->variables, "_HERE_");
    return out->folder && out->list.count;
}

const char *stage_program(Task *task, const NvccStages *stages, const Stage *stage) {
    const char *search = variable_among(stages->variables, "PATH");
    return find_program_on(task, search ? search : client_variable(task, "PATH"), stage->command.items[0]);
}

// Debian's nvcc is a script of one line, `exec /usr/lib/nvidia-cuda-toolkit/bin/nvcc "$@"`. Returns that path, or NULL.
static const char *forwarded_program(Task *task, const char *script) {
    Bytes text;
    if (!arena_read_file(task->arena, script, LARGEST_FORWARDING_SCRIPT, &text)) return NULL;
    Strings lines = strings_split(task->arena, text.data, '\n');
    EACH(line, lines) {
        if (**line == '#') continue;
        Strings words = strings_split(task->arena, *line, ' ');
        bool forwards = words.count == 3 && equal(words.items[0], "exec") && equal(words.items[2], "\"$@\"");
        return forwards && *words.items[1] == '/' ? words.items[1] : NULL;
    }
    return NULL;
}

// Any other program or script may add flags from a file or a variable that we know nothing of.
static bool is_nvcc_itself(Task *task, const char *program, Strings *evidence) {
    const char *forwarded = forwarded_program(task, program),
               *real = real_path(task->arena, forwarded ? forwarded : program);
    ADD(task->arena, evidence, program, forwarded);
    return real && equal(base_name(real), "nvcc") && is_elf_file(real) &&
           is_file(arena_format(task->arena, "%s.profile", real));
}

// The host compiler is evidence too, as nvcc tells its front ends that one's version. It has an identity of its own.
static Strings files_of_tools(Task *task, const NvccStages *stages, Strings *evidence) {
    Arena *arena = task->arena;
    Strings tools = {0};
    ADD(arena, &tools, arena_format(arena, "%s/nvcc", stages->folder));
    ADD(arena, evidence, tools.items[0], arena_format(arena, "%s/nvcc.profile", stages->folder));
    EACH(stage, stages->list) {
        const char *program = stage_program(task, stages, stage);
        if (!program || strings_contain(*evidence, program)) continue;
        ADD(arena, evidence, program);
        if (stage->kind != STAGE_PREPROCESS) ADD(arena, &tools, program);
    }
    return tools;
}

static const char *identity_of(Arena *arena, Strings files) {
    KeyBuilder key;
    key_start(&key, "nvcc");
    EACH(file, files) key_add_fingerprint(&key, *file);
    Key identity = key_finish(&key);
    return arena_format(arena, "%s", identity.hex);
}

static const char *all_flags(Task *task, Strings command) {
    Strings flags = words_of_variable(task, "NVCC_PREPEND_FLAGS");
    strings_extend(task->arena, &flags, command);
    strings_extend(task->arena, &flags, words_of_variable(task, "NVCC_APPEND_FLAGS"));
    return strings_join(task->arena, flags, " ");
}

static Key question_about(Task *task, Strings command) {
    KeyBuilder key;
    key_start(&key, "nvcc's stages");
    key_add_strings(&key, command);
    Strings names = strings_split(task->arena, VARIABLES, ' ');
    EACH(name, names) key_add(&key, client_variable(task, *name));
    if (strstr(all_flags(task, command), "native")) { // a host's name may outlive its GPUs
        key_add_number(&key, (long long)task->request->service->started);
        key_add(&key, get_string(json_object_get(task->request->frame.header, "env"), "CUDA_VISIBLE_DEVICES"));
    }
    return key_finish(&key);
}

static void read_answer(Task *task, const json_t *answer, NvccStages *out) {
    const char *printed = get_string(answer, "printed");
    out->answer = !printed ? NVCC_REFUSED : read_stages(task, printed, out) ? NVCC_ANSWERED : NVCC_UNREADABLE;
    out->identity = get_string(answer, "identity");
    out->is_itself = !get_flag(answer, "is_wrapped");
}

static bool run_dry(Task *task, const Key *question, NvccStages *out) {
    Arena *arena = task->arena;
    Command command = {0};
    strings_extend(arena, &command.arguments, out->command);
    ADD(arena, &command.arguments, "--dryrun", STAGE_SOURCE, "-c");
    // With more threads, which change no stage, nvcc 13 prints redirections and nvcc 12 fails. The last word counts.
    const char *appended = client_variable(task, "NVCC_APPEND_FLAGS");
    ADD(arena, &command.variables, arena_format(arena, "NVCC_APPEND_FLAGS=%s --threads 1", appended ? appended : ""));
    Output output;
    if (!run_command(task, &command, &output)) return false;
    Strings evidence = {0};
    bool is_itself = is_nvcc_itself(task, out->command.items[0], &evidence);
    json_t *answer = arena_json(arena, json_pack("{s:b}", "is_wrapped", !is_itself));
    if (output.succeeded || !is_itself) // a wrapper may fail on --dryrun alone
        json_object_set_new(answer, "printed",
                            json_lossy_string(output.text, output.succeeded ? strlen(output.text) : 0));
    read_answer(task, answer, out);
    if (out->answer == NVCC_ANSWERED) {
        Strings tools = files_of_tools(task, out, &evidence);
        if (!is_itself) ADD(arena, &tools, out->command.items[0]);
        out->identity = identity_of(arena, tools);
        json_object_set_new(answer, "identity", json_string(out->identity));
    } else { // it may be for want of a host compiler, so this holds until a program comes or goes
        strings_extend(arena, &evidence, strings_split(arena, client_variable(task, "PATH"), ':'));
    }
    const char *flags = all_flags(task, out->command);
    if (is_itself && !strstr(flags, "-optf") && !strstr(flags, "--options-file"))
        remember_memo(task, question, json_incref(answer), evidence);
    return true;
}

bool ask_nvcc(Task *task, Strings command, NvccStages *out) {
    *out = (NvccStages){.answer = NVCC_REFUSED};
    strings_extend(task->arena, &out->command, command);
    const char *program = find_program(task, command.items[0]);
    if (!program) return true;
    out->command.items[0] = program;
    Key question = question_about(task, out->command);
    const json_t *answer = peek_at_memo(task, &question); // asking is quicker than waiting for another's answer
    if (!answer) return run_dry(task, &question, out);
    read_answer(task, answer, out);
    return true;
}

bool ask_nvcc_about_file(Task *task, Strings arguments, NvccStages *out) {
    *out = (NvccStages){.answer = NVCC_REFUSED, .command = arguments};
    Command command = {0};
    strings_extend(task->arena, &command.arguments, arguments);
    ADD(task->arena, &command.arguments, "--dryrun");
    Output output;
    if (!run_command(task, &command, &output)) return false;
    if (output.succeeded) out->answer = read_stages(task, output.text, out) ? NVCC_ANSWERED : NVCC_UNREADABLE;
    return true;
}
