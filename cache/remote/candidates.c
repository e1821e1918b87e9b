#include "cache/remote/candidates.h"

#include <stdio.h>
#include <stdlib.h>

#include "cache/inputs.h"

enum { MAX_CANDIDATE_BYTES = 16 << 20 };

ObjectName list_name(const Key *request) {
    ObjectName name;
    snprintf(name.text, sizeof name.text, "%s.list", request->hex);
    return name;
}

// With the signer in the name, teams that don't trust each other don't replace each other's entries.
ObjectName blob_name(const Key *request, const Candidate *candidate) {
    ObjectName name;
    snprintf(name.text, sizeof name.text, "%s-%s-%.16s.blob", request->hex, candidate->key.hex,
             spell_public_key(&candidate->signer).hex);
    return name;
}

static bool read_candidate(ListReader *reader, Bytes sealed, Candidate *candidate) {
    const char *why;
    json_t *record = unseal_json(reader->trusted, reader->name.text, sealed, MAX_CANDIDATE_BYTES, &why);
    json_t *inputs = json_object_get(record, "inputs");
    const char *key = get_string_or(record, "key", "");
    bool is_sound = strspn(key, "0123456789abcdef") == KEY_DIGITS && !key[KEY_DIGITS] && inputs_are_well_formed(inputs);
    if (is_sound) {
        memcpy(candidate->key.hex, key, sizeof candidate->key.hex);
        candidate->bytes = (size_t)get_integer(record, "bytes");
        candidate->inputs = json_incref(inputs);
    } else {
        reader->why_rejected = record ? "is in a format that this kjit can't read" : why;
    }
    json_decref(record);
    return is_sound;
}

bool next_candidate(ListReader *reader, Candidate *candidate) {
    for (Bytes sealed; reader->rest.size && reader->taken++ < MOST_CANDIDATES;) {
        if (!take_seal(&reader->rest, &sealed, &candidate->signer)) {
            reader->why_rejected = "is not signed, or has been cut";
            break;
        }
        if (read_candidate(reader, sealed, candidate)) return true;
    }
    return false;
}

// One in the signer's name stays only if it is sound, and not the one that is being added.
static bool is_superseded(const Signer *signer, const Key *request, const Candidate *added, Bytes sealed) {
    TrustedKeys own = {{signer->public_key}, 1};
    ListReader reader = {&own, list_name(request), sealed};
    Candidate old;
    if (!next_candidate(&reader, &old)) return true;
    json_decref(old.inputs);
    return equal(old.key.hex, added->key.hex);
}

bool add_candidate(const Signer *signer, const Key *request, const Candidate *added, Bytes old_list, Bytes *list) {
    json_t *record =
        json_pack("{s:s,s:I,s:O}", "key", added->key.hex, "bytes", (json_int_t)added->bytes, "inputs", added->inputs);
    bool is_sealed = seal_json(signer, list_name(request).text, record, list);
    json_decref(record);
    if (!is_sealed) return false;
    char *data = realloc(list->data, list->size + old_list.size);
    if (!data) return true; // the others are lost
    list->data = data;
    Bytes sealed;
    PublicKey author;
    for (int count = 1; count < MOST_CANDIDATES && take_seal(&old_list, &sealed, &author);) {
        if (list->size + sealed.size > MAX_LIST_BYTES) break;
        if (is_same_key(&author, &signer->public_key) && is_superseded(signer, request, added, sealed)) continue;
        memcpy(data + list->size, sealed.data, sealed.size);
        list->size += sealed.size;
        count++;
    }
    return true;
}
