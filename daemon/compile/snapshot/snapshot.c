#include "daemon/compile/snapshot/snapshot.h"

#include "daemon/compile/snapshot/trial.h"

// Another preloaded library may start threads, or watch which files are opened.
static Served run_if_sure(Task *task, const FrontEnd *front_end, Outcome *out) {
    if (!input_of(front_end) || client_variable(task, "LD_PRELOAD")) return SNAPSHOT_UNFIT;
    Served served = try_snapshots(task, front_end);
    return served == SNAPSHOT_SERVED ? run_from_snapshot(task, front_end, out) : served;
}

bool run_front_end(Task *task, const FrontEnd *front_end, Outcome *out) {
    Served served = run_if_sure(task, front_end, out);
    return served == SNAPSHOT_UNFIT ? run_tool(task, front_end->command, out) : served == SNAPSHOT_SERVED;
}

bool read_ahead(Task *task, const FrontEnd *front_end) {
    return run_if_sure(task, front_end, NULL) != SNAPSHOT_STOPPED;
}
