#include <sys/socket.h>
#include <unistd.h>

#include "protocol/frame.h"
#include "tests/unit/unit.h"

static IoResult receive_from(const void *data, size_t size, Frame *frame) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_true(write_all(ends[1], data, size));
    close(ends[1]);
    IoResult result = frame_receive(&(FrameReader){.fd = ends[0]}, frame, NULL);
    close(ends[0]);
    return result;
}

static void a_frame_arrives_whole_or_not_at_all(void **state) {
    static const char sent[] = "\7\0\0\0\3\0\0\0{\"a\":1}x\0z";
    Frame frame;
    for (size_t size = 0; size < sizeof sent - 1; size++) assert_int_equal(receive_from(sent, size, &frame), IO_CLOSED);
    assert_int_equal(receive_from(sent, sizeof sent - 1, &frame), IO_OK);
    assert_int_equal(get_integer(frame.header, "a"), 1);
    assert_memory_equal(frame.payload.data, "x\0z", 4);
    frame_free(&frame);
}

static void bad_frames_are_refused(void **state) {
    Frame frame;
    assert_int_equal(receive_from("\2\0\0\0\0\0\0\0[]", 10, &frame), IO_MALFORMED);
    assert_int_equal(receive_from("\1\0\0\1\0\0\0\0", 8, &frame), IO_MALFORMED);
    assert_int_equal(receive_from("\0\0\0\0\1\0\0\100", 8, &frame), IO_MALFORMED);
}

static bool at_once(void *unused) { return true; }

static void a_wait_can_be_given_up(void **state) {
    static char large[4 << 20];
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    Patience none = {at_once, NULL};
    Frame frame;
    assert_int_equal(frame_receive(&(FrameReader){.fd = ends[0]}, &frame, &none), IO_GIVEN_UP);
    assert_int_equal(frame_send(ends[0], NULL, (Bytes){large, sizeof large}, &none), IO_GIVEN_UP);
    close(ends[1]);
    assert_int_equal(frame_send(ends[0], NULL, (Bytes){large, 1}, NULL), IO_CLOSED);
    close(ends[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_frame_arrives_whole_or_not_at_all),
                                       cmocka_unit_test(bad_frames_are_refused),
                                       cmocka_unit_test(a_wait_can_be_given_up)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
