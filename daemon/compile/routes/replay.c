#include "daemon/compile/routes/replay.h"

#include "daemon/build/process.h"
#include "daemon/compile/spec/commands.h"
#include "daemon/compile/spec/installed_dirs.h"

OwnText own_text_of(Task *task, const Project *project, Strings flags) {
    Arena *arena = task->arena;
    OwnText text = {0};
    strings_extend(arena, &text.command, project->nvcc_passes.stages.command);
    strings_extend(arena, &text.command, flags);
    strings_extend(arena, &text.host_flags, project->torch.abi_flags);
    ADD(arena, &text.host_flags, "-isystem", own_headers(task, "extension"));
    Strings folders = system_include_dirs(task, project, false);
    EACH(folder, folders) ADD(arena, &text.host_flags, "-isystem", *folder);
    return text;
}

bool start_replay(Task *task, Replay *replay, Strings flags) {
    OwnText text = own_text_of(task, replay->project, flags);
    text.preprocessor_flags = replay->preprocessor_flags;
    text.path = replay->path;
    text.lasting_name = replay->module_name;
    replay->log = text_new(task->arena);
    task->request->compiles++;
    return ask_about_own_text(task, &text, &replay->passes);
}

static const char *placed(Arena *arena, const Replay *replay, const char *word) {
    return replace_all(arena, word, STAGE_FOLDER, replay->folder);
}

// The command's first word is replaced by the stage's program.
static bool run_stage(Task *task, Replay *replay, const Stage *stage, Strings words) {
    Arena *arena = task->arena;
    Command command = {.megabytes = replay->megabytes, .variables = replay->passes.stages.variables};
    const char *program = stage_program(task, &replay->passes.stages, stage);
    if (!program) return task_fail(task, KJIT_ERROR_SYSTEM, "nvcc runs %s, which is missing", stage->command.items[0]);
    ADD(arena, &command.arguments, program);
    for (size_t i = 1; i < words.count; i++) ADD(arena, &command.arguments, placed(arena, replay, words.items[i]));
    if (client_variable(task, "KJIT_LOG")) send_progress(task, "%s", strings_join(arena, command.arguments, " "));
    Output output;
    if (!run_command(task, &command, &output)) {
        if (task->failure.is_crash) task->failure.status = KJIT_ERROR_COMPILE; // it may take the user's own text
        return false;
    }
    text_add(&replay->log, output.text);
    LoggedSource logged = logged_source(task, replay->project, replay->source);
    return output.succeeded || fail_with_log(task, replay->log.data, &logged);
}

static bool preprocess(Task *task, Replay *replay, const Stage *stage, Product *product) {
    Strings command = {0};
    strings_extend(task->arena, &command, stage->command);
    CompilerRun run = {.depfile = arena_format(task->arena, "%s/%s.d", replay->folder, base_name(stage->output)),
                       .installed_dirs = logged_source(task, replay->project, replay->source).installed_dirs,
                       .generated_dir = replay->folder,
                       .started = note_compiler_start()};
    ADD(task->arena, &command, "-MD", "-MF", run.depfile);
    if (!run_stage(task, replay, stage, command)) return false;
    record_compiler_inputs(task, &run, product);
    return true;
}

static bool finish(Task *task, const Replay *replay, const char *output, Product *product) {
    json_object_set_new(product->meta, "log", json_lossy_string(replay->log.data, replay->log.size));
    return map_output(task, placed(task->arena, replay, output), &product->payload);
}

static const DevicePass *pass_for(Task *task, const Replay *replay, const char *target) {
    const DevicePass *pass = device_pass_for(&replay->passes, target);
    if (!pass) task_fail(task, KJIT_ERROR_REQUEST, "nvcc's flags no longer name %s", target);
    return pass;
}

bool replay_to_ptx(Task *task, Replay *replay, const char *target, Product *product) {
    const DevicePass *pass = pass_for(task, replay, target);
    if (!pass || !preprocess(task, replay, pass->preprocess, product)) return false;
    Strings command = {0};
    strings_extend(task->arena, &command, pass->cicc->command);
    if (!strings_contain(command, "--gen_module_id_file")) // as under nvcc -ptx, where no cudafe++ writes it
        ADD(task->arena, &command, "--gen_module_id_file");
    return run_stage(task, replay, pass->cicc, command) && finish(task, replay, pass->cicc->output, product);
}

// Where only PTX is packed, nvcc checks it or does nothing. A cubin is made all the same, as NVRTC makes one.
bool replay_to_cubin(Task *task, Replay *replay, const char *target, Bytes ptx, Product *product) {
    Arena *arena = task->arena;
    const DevicePass *pass = pass_for(task, replay, target);
    const char *input = pass ? scratch_file(task, replay->folder, "assembled.ptx", ptx) : NULL;
    if (!input) return false;
    Stage stage = pass->ptxas ? *pass->ptxas : (Stage){.command = strings_split(arena, "ptxas", ' ')};
    Strings command = {0};
    ADD(arena, &command, stage.command.items[0], arena_format(arena, "-arch=%s", target));
    EACH(option, stage.options) {
        if (!starts_with(*option, "-arch=")) ADD(arena, &command, *option);
    }
    const char *output = STAGE_FOLDER "/assembled.cubin";
    ADD(arena, &command, input, "-o", output);
    return run_stage(task, replay, &stage, command) && finish(task, replay, output, product);
}
