// What cancels a task, and what doesn't.
#include <unistd.h>

#include "daemon/build/request.h"
#include "tests/unit/unit.h"

typedef enum { FAILS, AWAITS_CANCELLATION, AWAITS_IT_IN_A_TEAM } Part;

static bool play(Task *task, void *item) {
    switch (*(Part *)item) {
    case FAILS: return task_fail(task, KJIT_ERROR_COMPILE, "the cause");
    case AWAITS_IT_IN_A_TEAM:
        return in_parallel(task, play, (Part[]){AWAITS_CANCELLATION, AWAITS_CANCELLATION}, 2, sizeof(Part));
    case AWAITS_CANCELLATION:
        while (!is_cancelled(task)) usleep(1000);
    }
    return false;
}

static void the_earliest_failure_stops_the_others_and_is_reported(void **state) {
    Task task = {.request = &(Request){0}, .arena = &((Bench *)*state)->arena};
    Part parts[] = {AWAITS_CANCELLATION, AWAITS_IT_IN_A_TEAM, FAILS};
    assert_false(in_parallel_until_failure(&task, play, parts, COUNT(parts), sizeof *parts));
    assert_string_equal(task.failure.message, "the cause");
    assert_false(is_cancelled(&task));
}

static bool goes_on(Task *task, void *unused) { return !is_cancelled(task); }

static bool goes_on_once_set(Task *task, void *flag) {
    *(atomic_bool *)flag = true;
    return in_parallel(task, goes_on, (char[2]){0}, 2, 1);
}

static void shared_work_outlasts_its_client_but_not_the_daemon(void **state) {
    Request request = {0};
    Task task = {.request = &request, .arena = &((Bench *)*state)->arena};
    assert_true(run_regardless(&task, goes_on_once_set, &request.client_gone));
    assert_true(is_cancelled(&task));
    assert_false(run_regardless(&task, goes_on, NULL)); // none begins for a client that has gone
    request.client_gone = false;
    assert_false(run_regardless(&task, goes_on_once_set, &request.daemon_stopping));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BENCH(the_earliest_failure_stops_the_others_and_is_reported),
        ON_BENCH(shared_work_outlasts_its_client_but_not_the_daemon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
