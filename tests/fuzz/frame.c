// Bytes as a stream of frames, and as the header of a request.
#include <sys/socket.h>

#include "daemon/build/request.h"
#include "tests/fuzz/fuzz.h"

static void read_as_header(const char *text, size_t size) {
    Arena arena = {0};
    Request request = {.frame.header = arena_json(&arena, frame_parse_header(text, size))};
    Task task = {&request, &arena};
    Strings flags;
    if (request.frame.header && read_context(&task) && read_list(&task, request.frame.header, "flags", &flags)) {
        require(request.cache_limit >= 0 && request.job_limit > 0 && *client_path(&task, "a") == '/');
        client_environment(&task);
    }
    arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_as_header((const char *)data, size);
    int ends[2];
    if (size > 32768 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return 0;
    require(write_all(ends[1], data, size));
    close(ends[1]);
    FrameReader reader = {.fd = ends[0]};
    for (Frame frame; frame_receive(&reader, &frame, NULL) == IO_OK; frame_free(&frame))
        require(frame.payload.size < size && !frame.payload.data[frame.payload.size]);
    close(ends[0]);
    return 0;
}
