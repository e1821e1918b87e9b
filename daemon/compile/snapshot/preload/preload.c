// Loaded into cudafe++ or cicc, which read their input in order through fopen. The process becomes a snapshot
// (../messages.h) at the moment when it first wants something that the next source may not share: the text after the
// prefix, another file of its stage, or the source's path, from which cudafe++ names anonymous namespaces.
//
// Whatever goes wrong ends the process without a report, and the daemon then runs the program in the usual way.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "daemon/compile/snapshot/messages.h"

#define EXPORTED __attribute__((visibility("default")))

static Order *order; // in pages of its own, which can't be read while the prefix is
static size_t prefix_bytes;
static struct sigaction usual_on_fault;
static int descriptors[ORDER_DESCRIPTORS];
static int input = -1;
static off_t position;
static bool is_fork;

static void require(bool is_well) {
    if (!is_well) _exit(EXIT_FAILURE);
}

static void receive_order(void) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptors)];
    struct msghdr message = {.msg_iov = &(struct iovec){order, sizeof *order},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size;
    while ((size = recvmsg(SNAPSHOT_CHANNEL, &message, 0)) < 0 && errno == EINTR) continue;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    require(size == sizeof *order && rights && rights->cmsg_len == CMSG_LEN(sizeof descriptors));
    memcpy(descriptors, CMSG_DATA(rights), sizeof descriptors);
}

static void close_order(void) {
    for (int i = 0; i < ORDER_DESCRIPTORS; i++) close(descriptors[i]);
}

// The daemon gives an order up by closing its end of the report's socket, which the kernel turns into SIGKILL.
static void enter_order(void) {
    int report = descriptors[ORDER_REPORT];
    require(dup2(descriptors[ORDER_FOLDER], SNAPSHOT_FOLDER_FD) >= 0 &&
            dup2(descriptors[ORDER_OUT], STDOUT_FILENO) >= 0 && dup2(descriptors[ORDER_ERRORS], STDERR_FILENO) >= 0 &&
            fcntl(report, F_SETOWN, getpid()) == 0 && fcntl(report, F_SETSIG, SIGKILL) == 0 &&
            fcntl(report, F_SETFL, O_ASYNC) == 0);
    if (input >= 0) close(input);
    input = open(SNAPSHOT_INPUT, O_RDONLY | O_CLOEXEC);
    require(input >= 0);
}

static int resident_megabytes(void) {
    char numbers[128] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    require(fd >= 0 && read(fd, numbers, sizeof numbers - 1) > 0 && strchr(numbers, ' '));
    close(fd);
    return (int)((strtoll(strchr(numbers, ' '), NULL, 10) * getpagesize()) >> 20);
}

static void send_report(int status) {
    int socket = descriptors[ORDER_REPORT];
    Report report = {
        .status = status, .megabytes = resident_megabytes(), .processor_seconds = (double)clock() / CLOCKS_PER_SEC};
    require(fflush(NULL) == 0 && fcntl(socket, F_SETFL, 0) == 0 &&
            send(socket, &report, sizeof report, MSG_NOSIGNAL) == sizeof report);
}

// It is registered first, so it runs after the program's own handlers.
static void report_exit(int status, void *unused) {
    if (is_fork) send_report(status);
}

static void reap(int number) {
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0) continue;
    errno = saved;
}

// A fork has only the thread that made it.
static bool has_one_thread(void) {
    struct stat threads;
    return stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

// Returns in each fork.
static void become_snapshot(void) {
    struct sigaction usual;
    require(mprotect(order, sizeof *order, PROT_READ | PROT_WRITE) == 0 &&
            sigaction(SIGSEGV, &usual_on_fault, NULL) == 0);
    require(has_one_thread() && sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap}, &usual) == 0);
    send_report(0);
    do {
        close_order();
        receive_order();
    } while (fork() != 0);
    is_fork = true;
    close(SNAPSHOT_CHANNEL);
    sigaction(SIGCHLD, &usual, NULL);
    enter_order();
}

// The instruction is tried again, in each fork.
static void on_fault(int number, siginfo_t *fault, void *unused) {
    require((size_t)((char *)fault->si_addr - (char *)order) < sizeof *order);
    become_snapshot();
}

static void watch_source_names(void) {
    require(sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
                      &usual_on_fault) == 0 &&
            mprotect(order, sizeof *order, PROT_NONE) == 0);
}

static ssize_t read_input(void *unused, char *data, size_t size) {
    if (!is_fork && (size_t)position == prefix_bytes) become_snapshot();
    size_t left = prefix_bytes - (size_t)position;
    ssize_t count = pread(input, data, is_fork || size < left ? size : left, position);
    require(count >= 0);
    position += count;
    return count;
}

// The programs only ask where they are, so as to quote a line later.
static int tell_position(void *unused, off64_t *offset, int whence) {
    require(whence == SEEK_CUR && *offset == 0);
    *offset = position;
    return 0;
}

static FILE *open_stream(const char *function, const char *path, const char *mode) {
    static bool has_opened_input;
    if (strcmp(path, SNAPSHOT_INPUT) == 0 && !has_opened_input) {
        has_opened_input = true;
        watch_source_names();
        FILE *stream = fopencookie(NULL, mode, (cookie_io_functions_t){.read = read_input, .seek = tell_position});
        if (stream) __fsetlocking(stream, FSETLOCKING_BYCALLER);
        return stream;
    }
    if (!is_fork && strstr(path, ALIAS_MARK) && strcmp(path, SNAPSHOT_INPUT) != 0) {
        require(has_opened_input);
        become_snapshot();
    }
    FILE *(*real)(const char *, const char *) = (FILE * (*)(const char *, const char *)) dlsym(RTLD_NEXT, function);
    return real(path, mode);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED FILE *fopen(const char *path, const char *mode) { return open_stream("fopen", path, mode); }
EXPORTED FILE *fopen64(const char *path, const char *mode) { return open_stream("fopen64", path, mode); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// cudafe++ keeps the pointers that it finds among its arguments, so in a fork it sees the names of that fork's order.
__attribute__((constructor)) static void start(int count, char **words) {
    unsetenv("LD_PRELOAD");
    order = mmap(NULL, sizeof *order, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(order != MAP_FAILED);
    receive_order();
    prefix_bytes = order->prefix_bytes;
    enter_order();
    require(on_exit(report_exit, NULL) == 0);
    for (int i = 1; i + 1 < count; i++) {
        if (strcmp(words[i], SOURCE_NAME_OPTION) == 0) words[i + 1] = order->source_name;
        if (strcmp(words[i], SOURCE_PATH_OPTION) == 0) words[i + 1] = order->source_path;
    }
}
