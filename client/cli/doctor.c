// kjit doctor
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "util/clock.h"

const Option DOCTOR_OPTIONS[] = {
    {"target", 't', "TARGET", "the device to try, or to hold the library against; default: this machine's"},
    {"quick", 0, NULL, "don't build a PyTorch extension, which takes half a minute the first time"},
    {0},
};

// Finds PyTorch without importing it, which is slow and may be just what fails.
static const char DESCRIBE_PYTHON[] =
    "import importlib.util, json, os, platform, sys, sysconfig\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "torch = importlib.util.find_spec('torch')\n"
    "python = dict(executable=sys.executable, version=platform.python_version(),\n"
    "              include_dir=sysconfig.get_path('include'))\n"
    "root = os.path.dirname(torch.origin) if torch and torch.origin else None\n"
    "signs = ('nvidia', 'torch/version.py', '../../../conda-meta')\n" // as in kjit/_paths.py
    "wheels = [folder for folder in sys.path if any(os.path.exists(os.path.join(folder, s)) for s in signs)]\n"
    "print(json.dumps(dict(python=python, torch=dict(root=root), package_dirs=wheels)))\n";

static const char TRY_EXTENSION[] =
    "import importlib.util, sys\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "if importlib.util.find_spec('kjit'): importlib.import_module('kjit._trial_extension').main()\n"
    "else: print('{\"summary\": \"not tried: this Python has no kjit package\"}')\n";

enum { TRIAL_THREADS = 64, MOST_PACKAGE_DIRS = 64 };

static kjit_status launch_trial(kjit_runner *runner, kjit_module *module, int *results) {
    kjit_buffer *buffer;
    kjit_status status = kjit_runner_alloc(runner, TRIAL_THREADS * sizeof *results, KJIT_INT32, &buffer);
    if (status) return status;
    kjit_arg argument = kjit_buffer_arg(buffer);
    status = kjit_launch(kjit_module_kernel_at(module, 0), &(kjit_launch_config){{1}, {TRIAL_THREADS}}, &argument, 1);
    if (!status) status = kjit_buffer_read(buffer, 0, results, TRIAL_THREADS * sizeof *results);
    kjit_buffer_free(buffer);
    return status;
}

static void forget_entry(const char *key) {
    char request[128], *reply = NULL;
    snprintf(request, sizeof request, "{\"op\": \"cache_remove\", \"key\": \"%s\"}", key);
    kjit_request(request, &reply);
    free(reply);
}

// The source is new each time, so that the compiler really runs. Returns what went wrong, or NULL.
static json_t *try_a_kernel(const json_t *request, json_t *parts) {
    const char *package_dirs[MOST_PACKAGE_DIRS + 1] = {0};
    for (size_t i = 0; i < MOST_PACKAGE_DIRS; i++)
        package_dirs[i] = string_at(json_object_get(request, "package_dirs"), i);
    char text[256];
    snprintf(text, sizeof text, "__global__ void square(int *x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; } // %f",
             wall_seconds());
    kjit_source source = {.text = text, .name = "doctor.cu", .package_dirs = package_dirs};
    kjit_runner *runner = NULL;
    kjit_module *module = NULL;
    int results[TRIAL_THREADS], right = 0;
    kjit_status status = kjit_runner_open(get_string(request, "target"), &runner);
    double start = monotonic_seconds();
    if (!status) status = kjit_runner_load(runner, &source, &module);
    if (!status) status = launch_trial(runner, module, results);
    while (!status && right < TRIAL_THREADS && results[right] == right * right) right++;
    json_t *failure = NULL;
    if (right == TRIAL_THREADS)
        json_object_set_new(parts, "trial",
                            json_sprintf("compiled, launched and checked a kernel on %s in %.2f s",
                                         kjit_runner_target(runner), monotonic_seconds() - start));
    else
        failure = status ? json_lossy_string(kjit_error_message(), strlen(kjit_error_message()))
                         : json_string("a kernel gave wrong results");
    if (module) forget_entry(kjit_module_key(module));
    kjit_module_free(module);
    kjit_runner_free(runner);
    return failure;
}

static void print_checkup(const json_t *result) {
    static const Field fields[] = {
        {"gpu", "GPU"},
        {"driver", "driver"},
        {"toolkit", "toolkit"},
        {"nvrtc", "NVRTC"},
        {"hiprtc", "hiprtc"},
        {"host_compiler", "compiler"},
        {"templates", "templates"},
        {"python", "Python"},
        {"torch", "PyTorch"},
        {"cache", "cache"},
        {"store", "store"},
        {"trial", "trial"},
        {"extension", "extension"},
    };
    for (size_t i = 0; i < COUNT(fields); i++) {
        printf("%-10s", fields[i].label);
        print_text(get_string_or(json_object_get(result, "parts"), fields[i].member, "none"), false);
        putchar('\n');
    }
    const json_t *problems = json_object_get(result, "problems"), *problem;
    for (size_t i = 0; (problem = json_array_get(problems, i)); i++) {
        fputs("\nproblem: ", stdout);
        print_text(get_string_or(problem, "message", ""), true);
        printf("\n remedy: %s\n", get_string_or(problem, "remedy", ""));
    }
    if (!json_array_size(problems)) puts("\nNo problem found.");
}

static void print_explanation(const json_t *result) { print_text(get_string_or(result, "explanation", ""), true); }

// Takes the message.
static void add_failure(json_t *result, const char *part, json_t *message, const char *remedy) {
    json_object_set_new(json_object_get(result, "parts"), part, json_string("failed"));
    json_array_append_new(json_object_get(result, "problems"),
                          json_pack("{s:s,s:o,s:s}", "cause", part, "message", message, "remedy", remedy));
}

static void try_an_extension(const json_t *request, json_t *result) {
    json_t *parts = json_object_get(result, "parts");
    const char *excuse = !get_string(parts, "torch")                            ? "not tried: there is no PyTorch"
                         : get_flag(request, "quick")                           ? "not tried"
                         : json_array_size(json_object_get(result, "problems")) ? "not tried: mend the problems first"
                                                                                : NULL;
    json_t *outcome = excuse ? NULL : ask_python(TRY_EXTENSION);
    const char *summary = excuse ? excuse : get_string(outcome, "summary");
    if (summary)
        json_object_set_new(parts, "extension", json_string(summary));
    else
        add_failure(result, "extension",
                    json_string(get_string_or(outcome, "failure", "Python ended while it tried an extension")),
                    "mend what this says: every extension would meet it");
    json_decref(outcome);
}

static json_t *check_machine(const Invocation *call, json_t *request) {
    json_t *result = ask_daemon(call, json_incref(request));
    unsetenv("KJIT_REMOTE"); // the trials are new each time, and of no use to a fleet
    json_t *failure = result ? try_a_kernel(request, json_object_get(result, "parts")) : NULL;
    if (failure)
        add_failure(result, "trial", failure, "mend what this says, and any problem above, which may be its cause");
    if (result) try_an_extension(request, result);
    json_decref(request);
    return result;
}

int examine(const Invocation *call) {
    const char *library = call->operands[0];
    json_t *request = ask_python(DESCRIBE_PYTHON);
    if (!request && setting("KJIT_PYTHON"))
        return complain("%s, which KJIT_PYTHON names, doesn't run", setting("KJIT_PYTHON"));
    if (!request) request = json_object();
    json_object_update(request, call->options);
    json_object_set_new(request, "op", json_string(library ? "doctor_library" : "doctor"));
    if (library && json_object_set_new(request, "path", json_string(library)) != 0) {
        json_decref(request);
        return complain("the library's path is not valid UTF-8");
    }
    json_t *result = library ? ask_daemon(call, request) : check_machine(call, request);
    bool has_problems = json_array_size(json_object_get(result, "problems"));
    return report(call, result, library ? print_explanation : print_checkup) | has_problems;
}
