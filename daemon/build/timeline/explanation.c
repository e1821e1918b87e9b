#include "daemon/build/timeline/explanation.h"

#include <math.h>

#include "daemon/build/memo.h"
#include "daemon/build/timeline/joining.h"
#include "daemon/build/timeline/status.h"
#include "daemon/build/timeline/table.h"
#include "util/clock.h"

enum { MOST_KEPT = 64 };
static const double SHORTEST_WAIT = 0.005, LEAST_SAVING = 0.1, LEAST_SHARE = 0.05;
static const char KEPT_NOTE[] = "explanations"; // lists the name, identity and note of each, the latest first
static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;

static json_t *text_of(const char *text) { return json_lossy_string(text, strlen(text)); }

static void add_seconds(json_t *object, const char *name, double seconds) {
    if (seconds > 0) json_object_set_new(object, name, json_real(get_number(object, name) + seconds));
}

void add_to_stage(json_t *part, const char *stage, double seconds) {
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

json_t *new_explanation(Arena *arena, BuildKind kind, const char *name, double started) {
    return arena_json(arena,
                      allocated(json_pack("{s:s,s:o,s:b,s:f,s:f,s:f,s:i,s:[],s:o,s:o,s:[],s:[]}", "kind",
                                          BUILD_KINDS[kind], "name", text_of(name), "failed", false, "started", started,
                                          "seconds", 0.0, "processor_seconds", 0.0, "file_count", 0, "files", "setup",
                                          new_part(), "other", new_part(), "advice", "spans")));
}

json_t *explain_timeline(Task *task, bool has_failed) {
    count_own_time(task);
    const Timeline *timeline = task->request->timeline;
    double seconds = monotonic_seconds() - task->request->arrived;
    json_t *explanation = new_explanation(task->arena, timeline->kind, timeline->name, wall_seconds() - seconds);
    json_t *files = json_object_get(explanation, "files"), *setup = json_object_get(explanation, "setup"),
           *other = json_object_get(explanation, "other");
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
    json_object_set_new(explanation, "failed", json_boolean(has_failed));
    add_seconds(explanation, "seconds", seconds);
    add_seconds(explanation, "processor_seconds", total);
    json_object_set_new(explanation, "file_count", json_integer((json_int_t)timeline->files.count));
    json_object_set_new(explanation, "spans", describe_spans(task->arena, timeline));
    return explanation;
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

// The size of the list if none of its objects has that text as that member.
static size_t place_of(const json_t *list, const char *member, const char *text) {
    size_t place = 0;
    while (place < json_array_size(list) && !equal(get_string_or(json_array_get(list, place), member, ""), text))
        place++;
    return place;
}

void add_saving(json_t *explanation, double seconds, const char *advice) {
    json_t *list = json_object_get(explanation, "advice");
    size_t place = place_of(list, "advice", advice);
    seconds += get_number(json_array_get(list, place), "seconds");
    json_array_remove(list, place);
    place = 0;
    while (place < json_array_size(list) && get_number(json_array_get(list, place), "seconds") >= seconds) place++;
    json_array_insert_new(list, place, json_pack("{s:f,s:o}", "seconds", seconds, "advice", text_of(advice)));
}

void add_advice(json_t *explanation, double seconds, const char *advice) {
    if (seconds >= fmax(LEAST_SAVING, LEAST_SHARE * get_number(explanation, "processor_seconds")))
        add_saving(explanation, seconds, advice);
}

static json_t *read_kept(Task *task) {
    json_t *kept = read_json_note(task, KEPT_NOTE);
    return json_is_array(kept) ? kept : arena_json(task->arena, json_array());
}

// It takes the place of an earlier one with that identity. A fixed set of notes is used in turn, as a harness has ever
// new names.
static void store(Task *task, json_t *kept, const char *identity, json_t *explanation) {
    json_object_set_new(explanation, "text", text_of(explanation_table(task->arena, explanation)));
    size_t place = place_of(kept, "identity", identity);
    if (place >= MOST_KEPT) place = MOST_KEPT - 1;
    const char *note = arena_format(
        task->arena, "%s",
        get_string_or(json_array_get(kept, place), "note", arena_format(task->arena, "explanation %zu", place)));
    write_json_note(task, note, explanation);
    json_array_remove(kept, place);
    json_array_insert_new(
        kept, 0,
        json_pack("{s:s,s:s,s:s}", "name", get_string(explanation, "name"), "identity", identity, "note", note));
    write_json_note(task, KEPT_NOTE, kept);
}

void keep_explanation(Task *task, json_t *explanation) {
    pthread_mutex_lock(&notes_lock);
    store(task, read_kept(task), get_string(explanation, "name"), explanation);
    pthread_mutex_unlock(&notes_lock);
}

void keep_command_explanation(Task *task, json_t *explanation) {
    const char *run = kjit_run_id(task);
    if (!run) {
        keep_explanation(task, explanation);
        return;
    }
    pthread_mutex_lock(&notes_lock);
    json_t *kept = read_kept(task);
    const char *note = get_string(json_array_get(kept, place_of(kept, "identity", run)), "note");
    store(task, kept, run, join_explanations(task->arena, note ? read_json_note(task, note) : NULL, explanation));
    pthread_mutex_unlock(&notes_lock);
}

bool explain_build(Task *task, Frame *reply) {
    const char *name;
    if (!read_text(task, task->request->frame.header, "name", &name)) return false;
    const json_t *kept = read_json_note(task, KEPT_NOTE);
    const char *note = get_string(json_array_get(kept, name ? place_of(kept, "name", name) : 0), "note");
    json_t *explanation = note ? read_json_note(task, note) : NULL;
    if (explanation && (!name || equal(name, get_string_or(explanation, "name", "")))) {
        reply->header = json_incref(explanation);
        return true;
    }
    const char *latest = get_string(json_array_get(kept, 0), "name");
    if (!name || !latest) return task_fail(task, KJIT_ERROR_NOT_FOUND, "nothing has been built with this cache");
    return task_fail(task, KJIT_ERROR_NOT_FOUND, "none of the last %d builds is named %.200s; the latest is %s",
                     MOST_KEPT, name, latest);
}
