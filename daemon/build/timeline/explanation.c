#include "daemon/build/timeline/explanation.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/build/timeline/table.h"
#include "util/clock.h"

enum { MOST_KEPT = 64 };
static const double SHORTEST_WAIT = 0.005, LEAST_SAVING = 0.1, LEAST_SHARE = 0.05;
static const char KEPT_NOTE[] = "explanations"; // lists the name and note of each, the latest first

static json_t *text_of(const char *text) { return json_lossy_string(text, strlen(text)); }

static void add_seconds(json_t *object, const char *name, double seconds) {
    if (seconds > 0) json_object_set_new(object, name, json_real(get_number(object, name) + seconds));
}

static void add_to_stage(json_t *part, const char *stage, double seconds) {
    add_seconds(json_object_get(part, "stages"), stage, seconds);
    add_seconds(part, "seconds", seconds);
}

static json_t *new_part(void) { return allocated(json_pack("{s:f,s:{}}", "seconds", 0.0, "stages")); }

// How long the file's spans cover, less those of its waits and of set-up unless `counts_waits`. They are in the order
// of their starts.
static double covered_seconds(const Timeline *timeline, size_t file, bool counts_waits) {
    double seconds = 0, reached = 0;
    EACH(place, timeline->spans) {
        const Span *span = *place;
        if (span->account.file != file || (!counts_waits && (span->is_wait || span->account.is_setup))) continue;
        seconds += fmax(0, span->end - fmax(span->start, reached));
        reached = fmax(reached, span->end);
    }
    return seconds;
}

typedef LIST(double) LaneEnds;

// The first lane that is free, so that a drawing shows a file's runs side by side.
static int take_lane(Arena *arena, LaneEnds *lanes, const Span *span) {
    size_t lane = 0;
    while (lane < lanes->count && lanes->items[lane] > span->start) lane++;
    if (lane == lanes->count) PUSH(arena, lanes, 0.0);
    lanes->items[lane] = span->end;
    return (int)lane;
}

static json_t *describe_spans(Arena *arena, const Timeline *timeline) {
    json_t *spans = json_array();
    LaneEnds *lanes = NEW_ARRAY(arena, LaneEnds, timeline->files.count + 1);
    EACH(place, timeline->spans) {
        const Span *span = *place;
        const Account *account = &span->account;
        if (span->is_wait && span->end - span->start < SHORTEST_WAIT) continue;
        const char *step = account->kind ? arena_format(arena, "%s %s", account->kind, account->name) : "";
        json_array_append_new(spans,
                              json_pack("{s:o,s:i,s:s,s:s,s:o,s:f,s:f,s:f}", "file",
                                        account->file ? json_integer((json_int_t)account->file - 1) : json_null(),
                                        "lane", take_lane(arena, &lanes[account->file], span), "kind",
                                        span->is_wait       ? "wait"
                                        : account->is_setup ? "setup"
                                                            : "work",
                                        "stage", span->stage, "step", text_of(step), "start", span->start, "end",
                                        span->end, "processor_seconds", span->processor_seconds));
    }
    return spans;
}

json_t *explain_timeline(Task *task, bool has_failed) {
    count_own_time(task);
    const Timeline *timeline = task->request->timeline;
    json_t *files = json_array(), *setup = new_part(), *other = new_part();
    double total = timeline->own_seconds + timeline->own_setup_seconds;
    for (size_t i = 0; i < timeline->files.count; i++) {
        json_t *file = new_part();
        double waited = covered_seconds(timeline, i + 1, true) - covered_seconds(timeline, i + 1, false);
        json_object_set_new(file, "path", text_of(timeline->files.items[i].path));
        json_object_set_new(file, "waited", json_real(fmax(0, waited)));
        add_to_stage(file, "kjit", timeline->files.items[i].own_seconds);
        total += timeline->files.items[i].own_seconds;
        json_array_append_new(files, file);
    }
    add_to_stage(setup, "kjit", timeline->own_setup_seconds);
    add_to_stage(other, "kjit", timeline->own_seconds);
    EACH(place, timeline->spans) {
        const Span *span = *place;
        const Account *account = &span->account;
        if (account->is_setup)
            add_to_stage(setup, account->kind, span->processor_seconds);
        else
            add_to_stage(account->file ? json_array_get(files, account->file - 1) : other, span->stage,
                         span->processor_seconds);
        total += span->processor_seconds;
    }
    double seconds = monotonic_seconds() - task->request->arrived;
    return arena_json(task->arena,
                      allocated(json_pack("{s:o,s:b,s:f,s:f,s:f,s:o,s:o,s:o,s:[],s:o}", "name", text_of(timeline->name),
                                          "failed", has_failed, "started", wall_seconds() - seconds, "seconds", seconds,
                                          "processor_seconds", total, "files", files, "setup", setup, "other", other,
                                          "advice", "spans", describe_spans(task->arena, timeline))));
}

double seconds_in(const json_t *file, const char *stages) {
    double seconds = 0;
    const char *stage;
    json_t *value;
    json_object_foreach(json_object_get(file, "stages"), stage, value) {
        if (one_of(stage, stages)) seconds += json_number_value(value);
    }
    return seconds;
}

void add_advice(json_t *explanation, double seconds, const char *advice) {
    if (seconds < fmax(LEAST_SAVING, LEAST_SHARE * get_number(explanation, "processor_seconds"))) return;
    json_t *list = json_object_get(explanation, "advice");
    size_t place = 0;
    while (place < json_array_size(list) && get_number(json_array_get(list, place), "seconds") >= seconds) place++;
    json_array_insert_new(list, place, json_pack("{s:f,s:o}", "seconds", seconds, "advice", text_of(advice)));
}

static json_t *read_note(Task *task, const char *name) {
    const char *text = arena_own(task->arena, free, cache_note(task->request->service->cache, name));
    return text ? arena_json(task->arena, json_loads(text, 0, NULL)) : NULL;
}

static void write_note(Task *task, const char *name, const json_t *value) {
    char *text = allocated(json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(15)));
    cache_set_note(task->request->service->cache, name, arena_own(task->arena, free, text));
}

// The size of the list if it has no such name.
static size_t place_of(const json_t *kept, const char *name) {
    size_t place = 0;
    while (place < json_array_size(kept) && !equal(get_string_or(json_array_get(kept, place), "name", ""), name))
        place++;
    return place;
}

// A fixed set of notes is used in turn, as a harness has ever new names.
void keep_explanation(Task *task, json_t *explanation) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    json_object_set_new(explanation, "text", text_of(explanation_table(task->arena, explanation)));
    const char *name = get_string(explanation, "name");
    pthread_mutex_lock(&lock);
    json_t *kept = read_note(task, KEPT_NOTE);
    if (!json_is_array(kept)) kept = arena_json(task->arena, json_array());
    size_t place = place_of(kept, name);
    if (place >= MOST_KEPT) place = MOST_KEPT - 1;
    const char *note = arena_format(
        task->arena, "%s",
        get_string_or(json_array_get(kept, place), "note", arena_format(task->arena, "explanation %zu", place)));
    write_note(task, note, explanation);
    json_array_remove(kept, place);
    json_array_insert_new(kept, 0, json_pack("{s:s,s:s}", "name", name, "note", note));
    write_note(task, KEPT_NOTE, kept);
    pthread_mutex_unlock(&lock);
}

bool explain_build(Task *task, Frame *reply) {
    const char *name;
    if (!read_text(task, task->request->frame.header, "name", &name)) return false;
    const json_t *kept = read_note(task, KEPT_NOTE);
    const char *note = get_string(json_array_get(kept, name ? place_of(kept, name) : 0), "note");
    json_t *explanation = note ? read_note(task, note) : NULL;
    if (explanation && (!name || equal(name, get_string_or(explanation, "name", "")))) {
        reply->header = json_incref(explanation);
        return true;
    }
    const char *latest = get_string(json_array_get(kept, 0), "name");
    if (!name || !latest) return task_fail(task, KJIT_ERROR_NOT_FOUND, "no extension has been built with this cache");
    return task_fail(task, KJIT_ERROR_NOT_FOUND,
                     "none of the last %d extensions built is named %.200s; the latest is %s", MOST_KEPT, name, latest);
}
