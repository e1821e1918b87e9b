// What only the extension builder can say of a build's time: each file's route, and what would shorten it.
#pragma once

#include "daemon/extension/loader/extension.h"

// Keeps the request's explanation, and returns it. `files` are those of the extension's entry, or NULL if it failed.
json_t *explain_extension(Task *task, const Extension *extension, const json_t *files);
