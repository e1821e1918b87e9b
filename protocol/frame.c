#include "protocol/frame.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

bool frame_head(const json_t *header, size_t payload_size, Bytes *head) {
    char *text = json_dumps(header, JSON_COMPACT);
    if (!text) return false;
    size_t size = strlen(text);
    FramePrefix prefix = {(uint32_t)size, (uint32_t)payload_size};
    *head = (Bytes){malloc(sizeof prefix + size), sizeof prefix + size};
    if (head->data) memcpy(mempcpy(head->data, &prefix, sizeof prefix), text, size);
    free(text);
    return head->data;
}

json_t *frame_parse_header(const char *text, size_t size) {
    json_t *header = json_loadb(text, size, 0, NULL);
    if (json_is_object(header)) return header;
    json_decref(header);
    return NULL;
}

static bool wait_for(int fd, short events, const Patience *patience) {
    struct pollfd watch = {.fd = fd, .events = events};
    while (poll(&watch, 1, patience ? 100 : -1) <= 0)
        if (patience && patience->gives_up(patience->context)) return false;
    return true;
}

static IoResult send_all(int fd, struct iovec parts[2], const Patience *patience) {
    while (parts[0].iov_len + parts[1].iov_len) {
        ssize_t sent = sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0 && errno != EAGAIN && errno != EINTR) return IO_CLOSED;
        if (sent < 0 && !wait_for(fd, POLLOUT, patience)) return IO_GIVEN_UP;
        for (int i = 0; i < 2 && sent > 0; i++) {
            size_t taken = (size_t)sent < parts[i].iov_len ? (size_t)sent : parts[i].iov_len;
            parts[i] = (struct iovec){(char *)parts[i].iov_base + taken, parts[i].iov_len - taken};
            sent -= (ssize_t)taken;
        }
    }
    return IO_OK;
}

IoResult frame_send(int fd, const json_t *header, Bytes payload, const Patience *patience) {
    if (payload.size > MAX_PAYLOAD_BYTES) return IO_MALFORMED;
    FramePrefix bare = {0, (uint32_t)payload.size};
    Bytes head = {(char *)&bare, sizeof bare};
    if (header && !frame_head(header, payload.size, &head)) return IO_NO_MEMORY;
    struct iovec parts[2] = {{head.data, head.size}, {payload.data, payload.size}};
    IoResult result = head.size - sizeof bare > MAX_HEADER_BYTES ? IO_MALFORMED : send_all(fd, parts, patience);
    if (header) free(head.data);
    return result;
}

static IoResult receive_all(FrameReader *reader, char *data, size_t size, const Patience *patience) {
    while (size) {
        size_t taken = reader->end - reader->start;
        if (taken) {
            if (taken > size) taken = size;
            memcpy(data, reader->ahead + reader->start, taken);
            reader->start += taken;
        } else {
            if (patience && !wait_for(reader->fd, POLLIN, patience)) return IO_GIVEN_UP;
            bool direct = size >= sizeof reader->ahead;
            ssize_t got = recv(reader->fd, direct ? data : reader->ahead, direct ? size : sizeof reader->ahead, 0);
            if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
            if (got <= 0) return IO_CLOSED;
            reader->start = 0;
            reader->end = direct ? 0 : (size_t)got;
            taken = direct ? (size_t)got : 0;
        }
        data += taken;
        size -= taken;
    }
    return IO_OK;
}

static IoResult receive_bytes(FrameReader *reader, size_t size, Bytes *out, const Patience *patience) {
    *out = (Bytes){malloc(size + 1), size};
    if (!out->data) return IO_NO_MEMORY;
    out->data[size] = '\0';
    return receive_all(reader, out->data, size, patience);
}

IoResult frame_receive(FrameReader *reader, Frame *frame, const Patience *patience) {
    *frame = (Frame){0};
    FramePrefix prefix;
    IoResult result = receive_all(reader, (char *)&prefix, sizeof prefix, patience);
    if (!result && !prefix_is_valid(prefix)) result = IO_MALFORMED;
    if (!result && prefix.header_size) {
        Bytes text;
        result = receive_bytes(reader, prefix.header_size, &text, patience);
        if (!result) frame->header = frame_parse_header(text.data, text.size);
        if (!result && !frame->header) result = IO_MALFORMED;
        free(text.data);
    }
    if (!result) result = receive_bytes(reader, prefix.payload_size, &frame->payload, patience);
    if (result) frame_free(frame);
    return result;
}

void frame_free(Frame *frame) {
    json_decref(frame->header);
    free(frame->payload.data);
    *frame = (Frame){0};
}
