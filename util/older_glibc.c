#include "util/older_glibc.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

#if !__GLIBC_PREREQ(2, 30)
pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }

// The wait is by the wall clock, so setting that meanwhile lengthens or shortens it.
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *deadline) {
    const long long second = 1000000000;
    struct timespec now, wall;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &wall);
    long long end =
        (deadline->tv_sec - now.tv_sec + wall.tv_sec) * second + deadline->tv_nsec - now.tv_nsec + wall.tv_nsec;
    return pthread_cond_timedwait(condition, mutex, &(struct timespec){end / second, end % second});
}
#endif

#if !__GLIBC_PREREQ(2, 34)
// The limit on descriptors may be a billion, so those that are open are listed.
void closefrom(int lowest) {
    DIR *listing = opendir("/proc/self/fd");
    if (!listing) return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd >= lowest && fd != dirfd(listing)) close(fd);
    }
    closedir(listing);
}
#endif

int spawn_in_folder(pid_t *pid, const char *folder, posix_spawn_file_actions_t *actions,
                    const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment) {
#if __GLIBC_PREREQ(2, 29)
    int error = folder ? posix_spawn_file_actions_addchdir_np(actions, folder) : 0;
    return error ? error : posix_spawn(pid, arguments[0], actions, attributes, arguments, environment);
#else
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    int error = folder && chdir(folder) != 0 ? errno : 0;
    if (!error) error = posix_spawn(pid, arguments[0], actions, attributes, arguments, environment);
    if (folder && chdir("/") != 0) abort(); // the root can't be missing
    pthread_mutex_unlock(&lock);
    return error;
#endif
}
