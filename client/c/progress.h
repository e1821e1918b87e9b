// Shows how a long build is getting on: as a bar in the host program or on a terminal, or else as a line now and then.
#pragma once

#include "util/json.h"

// Of one request. It starts zeroed.
typedef struct {
    bool is_hosted, is_drawn; // the host has a bar of ours; the terminal has
    int terminal;             // while it is drawn
    double next_line_seconds;
} Progress;

// Takes the "status" of a heartbeat.
void show_status(Progress *progress, const json_t *status);

// Takes the bar away, so that other text can follow.
void clear_status(Progress *progress);

// To the file that KJIT_LOG names, or else as a notice.
void print_progress_line(const char *line);
