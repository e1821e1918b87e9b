#include "daemon/compile/routes/staged.h"

#include <unistd.h>

#include "daemon/compile/stages/pipeline.h"
#include "daemon/compile/tool.h"
#include "daemon/device/kept_code.h"
#include "daemon/toolchain/glob.h"

bool make_by_stages(Task *task, const Project *project, Compilation *compilation, const LoggedSource *logged,
                    CompilerRun run, Product *product) {
    Arena *arena = task->arena;
    Reading reading = {.folder = run.generated_dir};
    Outcome *outcome = &compilation->outcome;
    *outcome = new_outcome(arena);
    ADD(arena, &compilation->stages.variables, "LC_ALL=C"); // kjit reads these messages
    compilation->installed_dirs = run.installed_dirs;
    compilation->identity = arena_format(arena, "%s %s %s", compilation->toolkit.identity, compilation->host.identity,
                                         project->installed_identity.hex);
    compilation->raises = true;
    task->request->compiles++;
    bool is_made = run_pipeline(task, compilation, &reading, product);
    const char *log = arena_format(arena, "%s%s", outcome->errors.data, outcome->out.data);
    if (!is_made) return outcome->status && fail_with_log(task, log, logged);
    json_object_set_new(product->meta, "log", json_lossy_string(log, strlen(log)));
    run.started = reading.started;
    EACH(depfile, reading.depfiles) {
        run.depfile = *depfile;
        record_compiler_inputs(task, &run, product);
    }
    Strings texts = glob_below(arena, reading.folder, "*.{ii,cudafe1.cpp}");
    EACH(path, texts) unlink(*path); // they are large, and the folder lasts as long as the request
    return keep_ptx_files(task, &compilation->stages, reading.folder, product);
}
