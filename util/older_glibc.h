// What glibc gained after 2.28, the release of RHEL 8 and of manylinux_2_28 wheels. On such a system, make includes
// this in every file, so that those functions can be used as anywhere.
#pragma once

#include <pthread.h>
#include <spawn.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
pid_t gettid(void);
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const struct timespec *deadline);
#endif

#if !__GLIBC_PREREQ(2, 34)
void closefrom(int lowest);
#endif

// posix_spawn of arguments[0], with `folder` as its working folder unless that is NULL. Returns an errno.
// Before glibc 2.29 the caller's own working folder changes meanwhile, so it must use no relative paths.
int spawn_in_folder(pid_t *pid, const char *folder, posix_spawn_file_actions_t *actions,
                    const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment);
