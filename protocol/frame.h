// The protocol's frames (docs/protocol.md), and blocking transfer of them.
#pragma once

#include <stdint.h>

#include "util/files.h"
#include "util/json.h"

enum { PROTOCOL_VERSION = 1, MAX_HEADER_BYTES = 16 << 20, MAX_PAYLOAD_BYTES = 1 << 30 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are sent as they lie in memory");

typedef struct {
    uint32_t header_size, payload_size;
} FramePrefix;

// The payload of a frame with no header. The packed arguments follow it.
typedef struct {
    uint64_t kernel;
    uint32_t grid[3], block[3], shared_bytes;
    uint8_t cluster[3], flags;
} LaunchFrame;
enum { LAUNCH_COOPERATIVE = 1, LAUNCH_DEPENDENT = 2, LAUNCH_ORDINARY = 4 };

typedef struct {
    json_t *header; // NULL in a launch frame
    Bytes payload;  // a NUL follows it
} Frame;

typedef enum { IO_OK, IO_CLOSED, IO_MALFORMED, IO_GIVEN_UP, IO_NO_MEMORY } IoResult;

// Asked about ten times a second while a transfer waits, and after a signal.
typedef struct {
    bool (*gives_up)(void *context);
    void *context;
} Patience;

// Reads ahead, so that a run of small frames costs one system call.
typedef struct {
    int fd;
    size_t start, end;
    char ahead[16 << 10];
} FrameReader;

static inline bool prefix_is_valid(FramePrefix prefix) {
    return prefix.header_size <= MAX_HEADER_BYTES && prefix.payload_size <= MAX_PAYLOAD_BYTES;
}

// The prefix and header of a frame, which the caller frees.
bool frame_head(const json_t *header, size_t payload_size, Bytes *head);
json_t *frame_parse_header(const char *text, size_t size);

// A NULL patience waits for ever.
IoResult frame_send(int fd, const json_t *header, Bytes payload, const Patience *patience);
IoResult frame_receive(FrameReader *reader, Frame *frame, const Patience *patience);
void frame_free(Frame *frame);
