#include "daemon/server/trust.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

static gid_t own_group = (gid_t)-1;

// Many systems give each user a group of the same name, and a umask that lets it write.
static void find_own_group(void) {
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = user ? getgrgid(user->pw_gid) : NULL;
    if (group && equal(group->gr_name, user->pw_name) &&
        (!group->gr_mem[0] || (equal(group->gr_mem[0], user->pw_name) && !group->gr_mem[1])))
        own_group = group->gr_gid;
}

static const char *who_else_can_write(const struct stat *status) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (status->st_uid != geteuid() && status->st_uid != 0) return "its owner, another user,";
    if (status->st_mode & S_IWOTH) return "anyone";
    if (!(status->st_mode & S_IWGRP)) return NULL;
    pthread_once(&once, find_own_group);
    return status->st_gid == own_group ? NULL : "its group";
}

bool check_cache_is_trusted(Task *task) {
    static const char *const parts[] = {"", "/blobs", "/index"};
    const char *shared = client_variable(task, "KJIT_CACHE_SHARED");
    if (shared && equal(shared, "1")) return true;
    for (size_t i = 0; i < COUNT(parts); i++) {
        const char *path = arena_format(task->arena, "%s%s", task->request->service->cache_folder, parts[i]);
        struct stat status;
        if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode)) continue;
        const char *writer = who_else_can_write(&status);
        if (writer)
            return task_fail(task, KJIT_ERROR_REQUEST,
                             "%s can write to the cache folder %s, which holds code that will run: make it yours alone "
                             "(chmod -R go-w), or set KJIT_CACHE_SHARED=1 if you trust them",
                             writer, path);
        if (i == 0 && !(status.st_mode & (S_IXGRP | S_IXOTH))) break; // nobody else reaches what is inside
    }
    return true;
}
