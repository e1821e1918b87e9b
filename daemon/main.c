// kjitd. Clients start it; it is not meant to be run by hand.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "cache/remote/upload_queue.h"
#include "daemon/build/fingerprint.h"
#include "daemon/doctor/doctor.h"
#include "daemon/runner/runner.h"
#include "daemon/server/inheritance.h"
#include "daemon/server/server.h"
#include "daemon/server/worker_main.h"
#include "daemon/toolchain/target.h"
#include "protocol/location.h"
#include "util/clock.h"

enum { DEFAULT_IDLE_SECONDS = 900 };

static int complain(const char *what, const char *path) {
    fprintf(stderr, "can't %s %s: %s\n", what, path, strerror(errno));
    return 1;
}

static int listen_on(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    unlink(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0 ? fd
                                                                                                               : -1;
}

// The holder of the lock is the daemon. It removes the file as it leaves, so a lock on a removed file doesn't count.
static bool is_linked(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

static bool take_lock(int fd) { return flock(fd, LOCK_EX | LOCK_NB) == 0 && is_linked(fd); }

static void empty_work_folders(const Service *service, Arena *arena) {
    remove_tree(service->work_folder);
    const char *spare_parent = folder_of(arena, service->spare_work_folder);
    if (is_folder(spare_parent) && is_private_folder(spare_parent)) remove_tree(service->spare_work_folder);
}

// In a folder that is shared on purpose, what we add must be as open as the folder is.
static void match_umask_to(const char *folder) {
    struct stat status;
    umask(stat(folder, &status) == 0 ? ~status.st_mode & 022 : 022);
}

static int run_service(Service *service, Arena *arena, int listener, int lock, const char *lock_path) {
    mallopt(M_ARENA_MAX, 2); // an arena for each passing thread would stay resident
    match_umask_to(service->cache_folder);
    empty_work_folders(service, arena);
    service->cache = allocated(cache_open(service->cache_folder));
    keep_fingerprints_in(service->cache);
    service->started = wall_seconds();
    const char *idle = setting("KJIT_IDLE_SECONDS");
    serve(service, listener, idle && strtod(idle, NULL) > 0 ? strtod(idle, NULL) : DEFAULT_IDLE_SECONDS);
    if (finish_uploads()) cache_close(service->cache); // else they still use it
    if (!is_linked(lock)) return 0;                    // the files may be another daemon's by now
    empty_work_folders(service, arena);
    unlink(lock_path);
    return 0;
}

// Threads that nobody waits for may be inside a library still, as one that connects to a slow store is. Exit handlers,
// such as OpenSSL's, would free what they use, so none is run.
static _Noreturn void leave(int status) {
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check(); // otherwise the work of such a handler
#endif
    _exit(status);
}

// Returns to the client once the socket listens, or at once if there is a daemon already.
static int daemon_main(const char *cache_folder, const char *socket_path) {
    static Arena arena;
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program)) return complain("find", "kjitd's own file");
    const char *prefix = folder_of(&arena, folder_of(&arena, program));
    Service service = {.cache_folder = cache_folder,
                       .socket = socket_path,
                       .work_folder = arena_format(&arena, "%s.work", socket_path),
                       .spare_work_folder = arena_format(&arena, "/dev/shm/kjit-%u/%s.work", (unsigned)geteuid(),
                                                         base_name(socket_path)),
                       .headers = arena_format(&arena, "%s/share/kjit/include", prefix),
                       .prefix = prefix};
    if (access(service.headers, X_OK) != 0) return complain("find kjit's headers in", service.headers);
    disown_parent();
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0) return complain("open", "/dev/null");
    if (null > STDERR_FILENO) close(null);
    const char *lock_path = arena_format(&arena, "%s.lock", socket_path);
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0) return complain("open", lock_path);
    if (!take_lock(lock)) return 0;
    int listener = listen_on(socket_path);
    if (listener < 0) return complain("listen on", socket_path);
    pid_t child = fork();
    if (child) return child < 0 ? complain("fork", "the daemon") : 0;
    if (setsid() < 0 || chdir("/") != 0 || dup2(STDOUT_FILENO, STDERR_FILENO) < 0) return 1;
    leave(run_service(&service, &arena, listener, lock, lock_path));
}

int main(int argc, char **argv) {
    const char *role = argc > 1 ? argv[1] : "";
    char name[16];
    snprintf(name, sizeof name, equal(role, "serve") ? "kjitd" : "kjit-%.10s", role);
    prctl(PR_SET_NAME, name);
    if (equal(role, "serve") && argc == 4) return daemon_main(argv[2], argv[3]);
    if (equal(role, "worker")) return worker_main();
    if (equal(role, "runner") && argc == 3) return runner_main(argv[2]);
    if (equal(role, "driver")) return driver_main();
    if (equal(role, "detect")) return detect_main();
    fputs("kjitd is started by its clients. To start it yourself, run: kjit daemon start\n", stderr);
    return 2;
}
