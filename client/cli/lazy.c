// kjit complete, and kjit first-use, which lazy objects run (kernels/include/lazy/interface.h).
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "kernels/include/lazy/interface.h"
#include "util/files.h"

const Option COMPLETE_OPTIONS[] = {
    {"only", 0, "FILE", "compile only the instances that KJIT_RECORD wrote to FILE"},
    {"target", 't', "TARGET", "for this GPU; default: this machine's, or else each that a library is built for",
     .repeats = true},
    {0},
};

static json_t *list_of(char **words) {
    json_t *list = json_array();
    for (; list && *words; words++) {
        if (json_array_append_new(list, json_string(*words)) == 0) continue;
        json_decref(list);
        list = NULL;
    }
    return list;
}

static void print_completion_of_files(const json_t *result) {
    long long files = get_integer(result, "files"), compiles = get_integer(result, "compiles");
    printf("%lld lazy file%s, %lld compile%s\n", files, files == 1 ? "" : "s", compiles, compiles == 1 ? "" : "s");
}

int complete_libraries(const Invocation *call) {
    json_t *request =
        json_pack("{s:s,s:o,s:O*,s:O*}", "op", "complete", "libraries", list_of(call->operands), "only",
                  json_object_get(call->options, "only"), "gpus", json_object_get(call->options, "target"));
    return report(call, ask_daemon(call, request), print_completion_of_files);
}

static int reply_with_failure(const char *message) {
    KjitReplyHead head = {.size = sizeof head + strlen(message) + 1};
    write_all(STDOUT_FILENO, &head, sizeof head);
    write_all(STDOUT_FILENO, message, strlen(message) + 1);
    return EXIT_FAILURE;
}

int serve_first_use(char **words) {
    struct stat input;
    const void *recipe = fstat(STDIN_FILENO, &input) == 0
                             ? mmap(NULL, (size_t)input.st_size, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0)
                             : MAP_FAILED;
    if (recipe == MAP_FAILED || !*words) return complain("first-use is for lazy objects to run");
    json_t *request = json_pack("{s:s,s:s,s:o}", "op", "first_use", "symbol", words[0], "gpus", list_of(words + 1));
    char *header = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!header) return reply_with_failure("the kernel's name is not UTF-8");
    KjitReplyHead *reply = NULL;
    int status = kjit_request_payload(header, recipe, (size_t)input.st_size, (void **)&reply) != KJIT_OK
                     ? reply_with_failure(kjit_error_message())
                     : !write_all(STDOUT_FILENO, reply, reply->size);
    free(reply);
    free(header);
    return status;
}
