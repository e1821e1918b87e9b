// An instance's key is that of the text which it would have as a shard of its own: all that it reaches by name.
//
// It may reach more. A library's template can call a function of the source that the kernel never names, and in a
// module where another kernel names that function the call succeeds. So a module also records its surroundings: the
// names of what could be used in that way, and the key of the text that they reach.
#include "daemon/extension/routes/device/instance_keys.h"

// Each distinct text takes a split of the file, and each instance a search of the modules.
enum { MOST_TOKEN_READS = 20000000, MOST_INSTANCES = 4096 };

// Empty if no compiler may have that text.
static Key key_of_shard(Task *task, const DeviceBuild *build, Target *target, Shard shard) {
    Arena scratch = {0};
    Run run = run_for(&scratch, build, target, &shard);
    run.expressions = (Strings){0};
    Key key = run.source.reason.why ? (Key){""} : key_of_run(task, &run);
    arena_free(&scratch);
    return key;
}

// k<float, 4, true> and k<float, 8, false> have one text.
static const char *names_reached(Arena *arena, const Instance *instance) {
    Tokens tokens = tokenize(arena, string_bytes(expression_for(arena, instance)), "");
    Text names = text_new(arena);
    text_format(&names, "%zu", instance->place);
    EACH(token, tokens) {
        if (token->kind == TOKEN_NAME && !is_any(token, "true false"))
            text_format(&names, " %s", token_string(arena, token));
    }
    return names.data;
}

static Key key_of_instance(Arena *arena, const Key *text, const Instance *instance) {
    KeyBuilder key;
    key_start(&key, "instance");
    key_add(&key, text->hex);
    key_add(&key, expression_for(arena, instance));
    return *text->hex ? key_finish(&key) : *text;
}

bool key_instances(Task *task, DeviceBuild *build) {
    Arena *arena = task->arena;
    if (build->instances.count < 2 || build->instances.count > MOST_INSTANCES) return false;
    Table alike = {0};
    const Instance **first_alike = NEW_ARRAY(arena, const Instance *, build->instances.count);
    EACH(instance, build->instances) {
        const char *names = names_reached(arena, instance);
        if (!table_get(&alike, names)) table_put(arena, &alike, names, strlen(names), instance);
        first_alike[instance->number] = table_get(&alike, names);
    }
    EACH(target, build->targets) {
        if (needs_one_module(arena, build->unit, &target->half) ||
            alike.count * target->pass.tokens.count > MOST_TOKEN_READS)
            return false;
    }
    EACH(target, build->targets) {
        Key *texts = NEW_ARRAY(arena, Key, build->instances.count);
        target->instance_keys = NEW_ARRAY(arena, Key, build->instances.count);
        EACH(instance, build->instances) {
            if (is_cancelled(task)) return false;
            const Instance *first = first_alike[instance->number];
            if (first == instance) texts[first->number] = key_of_shard(task, build, target, (Shard){{instance, 1}});
            target->instance_keys[instance->number] = key_of_instance(arena, &texts[first->number], instance);
        }
        target->rest_key = key_of_shard(task, build, target, (Shard){.has_rest = true});
    }
    return true;
}

// __device__ void swap(Pair &a, Pair &b) {...}   struct Span { __host__ __device__ int size() const {...} };
// template <> struct cub::NumericTraits<Fixed> {...};
static bool may_serve_unnamed(const Part *part) {
    const Item *item = part->item;
    if (!part->is_kept || part->form != FORM_WHOLE || is_kernel(item)) return false;
    bool may_serve =
        part->is_whole_if_named || (!part->owner && item->kind == ITEM_FUNCTION) || part->need == NEED_IF_KNOWN;
    EACH(member, part->members) may_serve = may_serve || may_serve_unnamed(member);
    return may_serve;
}

static const char *surrounding_names(Arena *arena, const Half *half) {
    Table seen = {0};
    Text names = text_new(arena);
    EACH(part, half->parts) {
        if (!may_serve_unnamed(part)) continue;
        for (const Token *at = part->item->begin; at < part->item->end; at++) {
            if (at->kind != TOKEN_NAME || has_name(&seen, at)) continue;
            add_names(arena, &seen, at, at + 1);
            text_format(&names, " %s", token_string(arena, at));
        }
    }
    return names.data;
}

json_t *describe_contents(Task *task, const DeviceBuild *build, Target *target, const Shard *shard, const Run *run,
                          LayoutFacts facts) {
    Arena *arena = task->arena;
    Strings keys = {0}, expressions = {0};
    EACH(instance, shard->instances) ADD(arena, &keys, target->instance_keys[instance->number].hex);
    EACH(fact, facts) ADD(arena, &expressions, fact->expression);
    const char *names = surrounding_names(arena, &run->half->half);
    Key surroundings = key_of_shard(task, build, target, (Shard){.more_names = names});
    return arena_json(arena, json_pack("{s:o,s:o,s:s,s:s,s:s}", "instances", strings_to_json(keys), "facts",
                                       strings_to_json(expressions), "names", names, "surroundings", surroundings.hex,
                                       "rest", shard->has_rest ? target->rest_key.hex : ""));
}

static const json_t *contents_of(const CacheEntry *module) { return json_object_get(module->meta, "contents"); }

static ptrdiff_t place_in(const json_t *list, const char *wanted) {
    for (size_t i = 0; *wanted && string_at(list, i); i++)
        if (equal(string_at(list, i), wanted)) return (ptrdiff_t)i;
    return -1;
}

static bool records(const CacheEntry *module, const char *name, const Key *key) {
    return *key->hex && equal(key->hex, get_string_or(contents_of(module), name, ""));
}

size_t instances_in_module(const CacheEntry *module) {
    return json_array_size(json_object_get(contents_of(module), "instances"));
}

ptrdiff_t place_in_module(const CacheEntry *module, const Key *key) {
    return place_in(json_object_get(contents_of(module), "instances"), key->hex);
}

bool has_same_surroundings(Task *task, const DeviceBuild *build, Target *target, const CacheEntry *module) {
    Key now = key_of_shard(task, build, target, (Shard){.more_names = get_string(contents_of(module), "names")});
    return records(module, "surroundings", &now);
}

bool has_checked_the_rest(const Target *target, const CacheEntry *module) {
    return records(module, "rest", &target->rest_key);
}

// A keyed file has no variables, so the module names its instances, then their layouts, then its facts.
void adopt_module(Arena *arena, const Target *target, const Shard *shard, CacheEntry *module, Run *run,
                  LayoutFacts *facts) {
    const json_t *lowered = json_object_get(module->meta, "lowered");
    size_t count = instances_in_module(module);
    Strings layouts = {0};
    EACH(instance, shard->instances) {
        size_t place = (size_t)place_in_module(module, &target->instance_keys[instance->number]);
        ADD(arena, &run->lowered, string_at(lowered, place));
        ADD(arena, &layouts, string_at(lowered, count + place));
    }
    LayoutFacts reported = {0};
    EACH(fact, *facts) {
        ptrdiff_t place = place_in(json_object_get(contents_of(module), "facts"), fact->expression);
        if (place < 0) continue;
        ADD(arena, &layouts, string_at(lowered, 2 * count + (size_t)place));
        PUSH(arena, &reported, *fact);
    }
    strings_extend(arena, &run->lowered, layouts);
    *facts = reported;
    run->entry = module;
    // Its warnings may be of code that has been put right since.
    bool is_all_current =
        count == shard->instances.count && (shard->has_rest || !*get_string_or(contents_of(module), "rest", ""));
    run->log = is_all_current ? get_string_or(module->meta, "log", "") : "";
}
