#include "daemon/toolchain/target.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/c/in_process.h"
#include "daemon/build/memo.h"
#include "daemon/build/process.h"
#include "daemon/toolchain/rocm.h"

static const char ANSWER[] = "device: ";

// The names that stand for the first GPU of one vendor.
static const struct {
    const char *name, *prefix, *example;
} FAMILIES[] = {{"cuda", "sm_", "sm_90"}, {"hip", "gfx", "gfx942"}};

// A GPU that fails is reported in its place, and matters only if it is the one chosen.
int detect_main(void) {
    json_t *devices = json_object();
    for (const DeviceApi *const *api = DEVICE_APIS; *api; api++) {
        DeviceIdentity found;
        kjit_status status = (*api)->detect(0, &found);
        const char *text = status ? kjit_error_message() : found.name;
        if (status == KJIT_ERROR_NOT_FOUND) continue;
        json_object_set_new(devices, (*api)->target_prefix,
                            json_pack("{s:s*,s:o}", "target", status ? NULL : found.target, status ? "problem" : "name",
                                      json_lossy_string(text, strlen(text))));
    }
    fputs(ANSWER, stdout);
    int failed = json_dumpf(devices, stdout, JSON_COMPACT);
    json_decref(devices);
    return failed != 0;
}

static Key detection_question(Task *task) {
    static const char *const variables[] = {
        "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER",    "LD_LIBRARY_PATH",          "ROCM_PATH",
        "HIP_VISIBLE_DEVICES",  "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK"};
    KeyBuilder key;
    key_start(&key, "detected devices");
    for (size_t i = 0; i < COUNT(variables); i++) // an empty list of devices is not the same as none
        key_add(&key, get_string(json_object_get(task->request->frame.header, "env"), variables[i]));
    return key_finish(&key);
}

static json_t *fail_to_detect(Task *task, const char *cause) {
    task_fail(task, KJIT_ERROR_SYSTEM, "%s\nSet KJIT_TARGET=cpu to run without the GPU.", cause);
    return NULL;
}

// The first device of each kind that the client has, by its targets' prefix, in order of preference.
static json_t *detected_devices(Task *task) {
    Key question = detection_question(task);
    json_t *known = recall_memo(task, &question);
    if (known) return known;

    Command command = {0};
    Output output;
    ADD(task->arena, &command.arguments, OWN_PROGRAM, "detect");
    if (!run_command(task, &command, &output)) return NULL;
    const char *answer = output.succeeded ? strstr(output.text, ANSWER) : NULL;
    json_t *devices = answer ? json_loads(answer + strlen(ANSWER), JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    if (!devices) return fail_to_detect(task, output.text);
    if (get_string(json_object_iter_value(json_object_iter(devices)), "problem"))
        return arena_json(task->arena, devices);
    Strings evidence = {0}; // device files are made anew at each boot and each load of the driver
    ADD(task->arena, &evidence, "/dev/nvidiactl", "/dev/nvidia0", "/dev/kfd", "/dev/dxg", "/opt/rocm",
        "/etc/ld.so.cache");
    return remember_memo(task, &question, devices, evidence);
}

// With no prefix, the first of any kind. JSON's null when there is none.
static const json_t *detected_device(Task *task, const char *prefix) {
    json_t *devices = detected_devices(task);
    if (!devices) return NULL;
    const json_t *device =
        prefix ? json_object_get(devices, prefix) : json_object_iter_value(json_object_iter(devices));
    if (get_string(device, "problem")) return fail_to_detect(task, get_string(device, "problem"));
    return device ? device : json_null();
}

const char *detected_target(Task *task) {
    const json_t *device = detected_device(task, NULL);
    return device ? get_string_or(device, "target", "cpu") : NULL;
}

static bool is_amd_architecture(Arena *arena, const char *target) {
    size_t digits = starts_with(target, "gfx") ? strspn(target + 3, "0123456789abcdef") : 0;
    if (digits != 3 && digits != 4) return false;
    const char *features = replace_all(arena, target + 3 + digits, "-", "+");
    return !*features || one_of(features, ":xnack+ :sramecc+ :sramecc+:xnack+ :xnack+:sramecc+");
}

static bool is_well_formed(Arena *arena, const char *target) {
    if (!starts_with(target, "sm_")) return equal(target, "cpu") || is_amd_architecture(arena, target);
    size_t digits = strspn(target + 3, "0123456789");
    return (digits == 2 || digits == 3) && (!target[3 + digits] || one_of(target + 3 + digits, "a f"));
}

// A single architecture in PYTORCH_ROCM_ARCH is obeyed. A list, as images set, gives way to the GPU that is here.
static const char *honour_rocm_arch(Task *task, const char *detected) {
    const char *value = client_variable(task, "PYTORCH_ROCM_ARCH");
    Strings listed = strings_split(
        task->arena, value ? replace_all(task->arena, replace_all(task->arena, value, ",", ";"), " ", ";") : NULL, ';');
    return listed.count && (listed.count == 1 || !detected) && is_amd_architecture(task->arena, listed.items[0])
               ? listed.items[0]
               : detected;
}

static const char *first_of_family(Task *task, size_t family) {
    const json_t *device = detected_device(task, FAMILIES[family].prefix);
    if (!device) return NULL;
    const char *target = get_string(device, "target");
    if (equal(FAMILIES[family].name, "hip")) target = honour_rocm_arch(task, target);
    if (!target)
        task_fail(task, KJIT_ERROR_REQUEST,
                  "target %s means this machine's GPU, and it has none: name an architecture such as %s",
                  FAMILIES[family].name, FAMILIES[family].example);
    return target;
}

const char *choose_target(Task *task, const char *named) {
    if (!named) named = client_variable(task, "KJIT_TARGET");
    if (named && is_well_formed(task->arena, named)) return named;
    adopt_pytorchs_rocm(task);
    for (size_t i = 0; named && i < COUNT(FAMILIES); i++)
        if (equal(named, FAMILIES[i].name)) return first_of_family(task, i);
    if (named) {
        task_fail(task, KJIT_ERROR_REQUEST,
                  "unknown target \"%.100s\": use cpu, cuda, hip, or an architecture such as sm_90 or gfx942", named);
        return NULL;
    }
    const char *target = detected_target(task);
    if (target && equal(target, "cpu"))
        add_notice(task, "no GPU found, so kernels run on the CPU (KJIT_TARGET=cpu hides this notice)");
    return target && starts_with(target, "gfx") ? honour_rocm_arch(task, target) : target;
}

const char *variant_of_target(const NvccFlags *flags, const char *target) {
    char *variant;
    long number = starts_with(target, "sm_") ? strtol(target + strlen("sm_"), &variant, 10) : 0, best = 0;
    if (!number || *variant) return target;
    EACH(architecture, flags->architectures) {
        long asked = strtol(*architecture + strlen("sm_"), &variant, 10);
        if (asked == number && equal(variant, "a")) return *architecture;
        if (equal(variant, "f") && asked / 10 == number / 10 && asked <= number && asked > best)
            best = asked, target = *architecture;
    }
    return target;
}

bool is_real_gpu(Task *task, const char *target) {
    if (one_of(target, "sm_89 sm_90 sm_100 sm_103 sm_110 sm_120 sm_121")) return true;
    Failure before = task->failure;
    const json_t *device = detected_device(task, "sm_");
    task->failure = before;
    return equal(get_string_or(device, "target", ""), target);
}

bool report_device(Task *task, Frame *reply) {
    const char *target;
    if (!read_text(task, task->request->frame.header, "target", &target) || !(target = choose_target(task, target)))
        return false;
    DeviceIdentity processor;
    const json_t *device =
        equal(target, "cpu") ? json_null() : detected_device(task, device_api_for(target)->target_prefix);
    if (!device) return false;
    const char *name =
        equal(target, "cpu") && !CPU_DEVICE.detect(0, &processor) ? processor.name : get_string_or(device, "name", "");
    reply->header = json_pack("{s:s,s:o}", "target", target, "name", json_lossy_string(name, strlen(name)));
    return true;
}

long number_of_target(const char *target) { return strtol(strchr(target, '_') + 1, NULL, 10); }

// Machine code runs on later minor versions of its own major one. PTX runs on anything later.
bool runs_on(const char *target, const char *gpu) {
    char *variant;
    long device = strtol(gpu + strlen("sm_"), NULL, 10), built = strtol(strchr(target, '_') + 1, &variant, 10);
    bool crosses_majors = starts_with(target, "compute") && !*variant;
    return *variant == 'a' ? built == device : built <= device && (crosses_majors || built / 10 == device / 10);
}
