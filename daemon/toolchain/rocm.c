#include "daemon/toolchain/rocm.h"

#include "daemon/build/memo.h"
#include "daemon/toolchain/glob.h"

void adopt_pytorchs_rocm(Task *task) {
    if (client_variable(task, "ROCM_PATH")) return;
    const json_t *header = task->request->frame.header;
    Strings package_dirs = strings_from_json(task->arena, json_object_get(header, "package_dirs"));
    EACH(folder, package_dirs) {
        // PyTorch's wheel has ROCm's libraries inside it, or else needs AMD's own wheel.
        const char *packages = client_path(task, *folder), *root = arena_format(task->arena, "%s/torch", packages);
        if (!is_file(arena_format(task->arena, "%s/lib/libamdhip64.so", root))) {
            root = arena_format(task->arena, "%s/_rocm_sdk_core", packages);
            if (!is_folder(root)) continue;
        }
        json_object_set_new(json_object_get(header, "env"), "ROCM_PATH", json_string(root));
        return;
    }
}

static json_t *search(Task *task, Strings roots, const Key *question) {
    Arena *arena = task->arena;
    Strings evidence = {0};
    EACH(root, roots) {
        ADD(arena, &evidence, arena_format(arena, "%s/lib", *root));
        Strings found = glob_below(arena, *root, "{lib,lib64,lib/*-linux-gnu}/libhiprtc.so*");
        if (!found.count) continue;
        Strings comgr = glob_below(arena, folder_of(arena, found.items[0]), "libamd_comgr.so*");
        Strings libraries = glob_below(arena, folder_of(arena, found.items[0]), "lib{hiprtc,amd_comgr}*.so*");
        KeyBuilder key; // hiprtcVersion is the same in every release
        key_start(&key, "ROCm");
        EACH(library, libraries) key_add_fingerprint(&key, *library);
        strings_extend(arena, &evidence, libraries);
        Key identity = key_finish(&key);
        json_t *answer = json_pack("{s:s,s:s,s:s*,s:s}", "root", *root, "hiprtc", found.items[0], "comgr",
                                   comgr.count ? comgr.items[0] : NULL, "identity", identity.hex);
        return remember_memo(task, question, answer, evidence);
    }
    task_fail(task, KJIT_ERROR_SYSTEM, "hiprtc was not found under %s: install ROCm, and set ROCM_PATH to its folder",
              strings_join(arena, roots, " or "));
    return NULL;
}

bool find_rocm(Task *task, Rocm *out) {
    adopt_pytorchs_rocm(task);
    Strings roots = {0};
    if (client_variable(task, "ROCM_PATH"))
        ADD(task->arena, &roots, client_path(task, client_variable(task, "ROCM_PATH")));
    else
        ADD(task->arena, &roots, "/opt/rocm", "/usr");
    KeyBuilder key;
    key_start(&key, "where ROCm is");
    key_add_strings(&key, roots);
    Key question = key_finish(&key);
    const json_t *answer = recall_memo(task, &question);
    if (!answer && !(answer = search(task, roots, &question))) return false;
    *out = (Rocm){get_string(answer, "root"), get_string(answer, "hiprtc"), get_string(answer, "comgr"),
                  get_string(answer, "identity")};
    return true;
}
