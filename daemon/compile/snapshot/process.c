#include "daemon/compile/snapshot/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/build/admission/queue.h"
#include "daemon/build/timeline/timeline.h"

const char *preloaded_library(Task *task) {
    return arena_format(task->arena, "%s/lib/kjit/snapshot.so", task->request->service->prefix);
}

static void close_if_open(int fd) {
    if (fd >= 0) close(fd);
}

static bool send_order(int channel, const Order *order, const int descriptors[ORDER_DESCRIPTORS]) {
    enum { SIZE = ORDER_DESCRIPTORS * sizeof(int) };
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(SIZE)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)order, sizeof *order},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(SIZE), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), descriptors, SIZE);
    return sendmsg(channel, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof *order;
}

static Served wait_for_report(Task *task, int socket, Report *out) {
    Watch watch = watch_compiler(task);
    while (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 100) <= 0)
        if (should_give_up(&watch)) return SNAPSHOT_STOPPED;
    return recv(socket, out, sizeof *out, 0) == sizeof *out ? SNAPSHOT_SERVED : SNAPSHOT_UNFIT;
}

static Served carry_out(Task *task, int channel, const Errand *errand, Report *report, Outcome *outcome) {
    int ends[2] = {-1, -1};
    bool has_socket = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    int descriptors[] = {[ORDER_FOLDER] = open(errand->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                         [ORDER_OUT] = memory_file("kjit-output", "", 0),
                         [ORDER_ERRORS] = memory_file("kjit-errors", "", 0),
                         [ORDER_REPORT] = ends[1]};
    bool is_sent = has_socket && send_order(channel, &errand->order, descriptors);
    close_if_open(ends[1]);
    Span *span = begin_stage(task, base_name(errand->command.arguments.items[0]));
    *report = (Report){0};
    Served served = is_sent ? wait_for_report(task, ends[0], report) : SNAPSHOT_UNFIT;
    end_span(task, span, report->processor_seconds);
    if (served == SNAPSHOT_SERVED) {
        add_written(&outcome->out, descriptors[ORDER_OUT]);
        add_written(&outcome->errors, descriptors[ORDER_ERRORS]);
        outcome->status = report->status;
    }
    descriptors[ORDER_REPORT] = ends[0];
    for (int i = 0; i < ORDER_DESCRIPTORS; i++) close_if_open(descriptors[i]);
    return served;
}

// The library goes by its descriptor, as LD_PRELOAD can't hold a path with a blank or a colon.
static bool spawn_snapshot(Task *task, Command command, SnapshotProcess *out) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) return false;
    command.lifeline = open(preloaded_library(task), O_RDONLY | O_CLOEXEC);
    Strings variables = {0};
    ADD(task->arena, &variables, arena_format(task->arena, "LD_PRELOAD=/proc/self/fd/%d", command.lifeline),
        "TMPDIR=" SNAPSHOT_FOLDER);
    strings_extend(task->arena, &variables, command.variables);
    bool is_started = command.lifeline >= 0 && spawn_process(&command, environment_with(task, variables), ends[1],
                                                             SNAPSHOT_CHANNEL, &out->pid) == 0;
    close_if_open(command.lifeline);
    close(ends[1]);
    out->channel = ends[0];
    if (is_started) return true;
    close(ends[0]);
    out->pid = 0;
    return false;
}

Served start_snapshot(Task *task, const Errand *errand, Arena *lasting, SnapshotProcess *out) {
    *out = (SnapshotProcess){.printed = new_outcome(lasting)};
    Ticket ticket;
    if (!queue_enter(task, errand->command.megabytes, &ticket)) return SNAPSHOT_STOPPED;
    Report report = {0};
    Served served = spawn_snapshot(task, errand->command, out)
                        ? carry_out(task, out->channel, errand, &report, &out->printed)
                        : SNAPSHOT_UNFIT;
    out->megabytes = report.megabytes;
    queue_set_aside(out->megabytes);
    queue_leave(&ticket);
    return served;
}

Served fork_snapshot(Task *task, const SnapshotProcess *process, const Errand *errand, Outcome *out) {
    *out = new_outcome(task->arena);
    add_outcome(task, out, &process->printed);
    Ticket ticket;
    if (!queue_enter(task, errand->command.megabytes, &ticket)) return SNAPSHOT_STOPPED;
    Served served = carry_out(task, process->channel, errand, &(Report){0}, out);
    queue_leave(&ticket);
    return served;
}

void end_snapshot(SnapshotProcess *process) {
    if (!process->pid) return;
    end_process(process->pid);
    close(process->channel);
    queue_set_aside(-process->megabytes);
    process->pid = 0;
}
