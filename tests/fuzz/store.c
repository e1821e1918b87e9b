// Bytes as a store's URL, as a list of candidates, and as edits to a sound seal, which must not pass for sound.
#include "cache/remote/candidates.h"
#include "cache/remote/plugin.h"
#include "tests/fuzz/fuzz.h"

static const Key REQUEST = {"0123456789abcdef0123456789abcdef"};

static Signer fixed_signer(void) {
    Signer signer;
    Problem problem;
    require(open_store_plugin(&problem));
    store_plugin->derive_signer((const unsigned char *)REQUEST.hex, &signer);
    return signer;
}

static int count_candidates(const Signer *signer, Bytes list) {
    ListReader reader = {&(TrustedKeys){{signer->public_key}, 1}, list_name(&REQUEST), list};
    int count = 0;
    for (Candidate candidate; next_candidate(&reader, &candidate); count++) json_decref(candidate.inputs);
    return count;
}

static Bytes list_after(Arena *arena, const Signer *signer, Bytes old_list) {
    Candidate added = {REQUEST, 100, signer->public_key, arena_json(arena, inputs_create(NULL))};
    Bytes list;
    require(add_candidate(signer, &REQUEST, &added, old_list, &list));
    arena_own(arena, free, list.data);
    return list;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Address address;
    Problem problem;
    if (parse_address("URL", arena_copy(&arena, (const char *)data, size), &address, &problem))
        require(!strchr(address.authority, '@') && !strchr(address.path, '@'));

    Signer signer = fixed_signer();
    Bytes sound = list_after(&arena, &signer, (Bytes){0}), changed = edited(&arena, sound, data, size);
    require(count_candidates(&signer, changed) ==
            (changed.size == sound.size && !memcmp(changed.data, sound.data, sound.size)));
    require(count_candidates(&signer, list_after(&arena, &signer, changed)) == 1);
    require(count_candidates(&signer, list_after(&arena, &signer, (Bytes){(char *)data, size})) == 1);
    arena_free(&arena);
    return 0;
}
