// Answers that are slow to work out, such as which compiler a client has, kept while the files behind them stay put.
#pragma once

#include "daemon/build/fingerprint.h"
#include "daemon/build/request.h"

// The answer belongs to the task's arena. NULL when there is none, or a file has changed, come or gone.
// While another request is working the answer out, this waits a few seconds for it.
json_t *recall_memo(Task *task, const Key *question);

// The same, for an answer that is nobody's to work out: it never waits.
json_t *peek_at_memo(Task *task, const Key *question);

// Takes the answer, and returns it as recall_memo would.
json_t *remember_memo(Task *task, const Key *question, json_t *answer, Strings files);

// Plain notes of the cache's, which depend on no file. What is read belongs to the task's arena, or is NULL.
const char *read_note(Task *task, const char *name);
void write_note(Task *task, const char *name, const char *text);
json_t *read_json_note(Task *task, const char *name);
void write_json_note(Task *task, const char *name, const json_t *value);
