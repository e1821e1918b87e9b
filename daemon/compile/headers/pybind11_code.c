// g++ defines a defaulted member only when it is used, so the helper has just those that the common header uses. The
// pragmas must therefore end there. g++ forgets them when it writes a precompiled header, which is enough for the
// common one, whose text is otherwise read without them. After any other, the file is made the implementation of what
// is left.
#include "daemon/compile/headers/pybind11_code.h"

#include "daemon/compile/headers/header_survey.h"
#include "daemon/compile/spec/host_flags.h"
#include "daemon/toolchain/glob.h"

const char *interface_pragmas(Arena *arena, Strings quoted_files, const char *name, bool is_implementation) {
    Text text = text_new(arena);
    if (is_implementation) text_format(&text, "#pragma implementation \"%s\"\n", name);
    EACH(file, quoted_files) text_format(&text, "#line 1 %s\n#pragma interface \"%s\"\n", *file, name);
    text_add(&text, "#line 1 \"core.h\"\n");
    return text.data;
}

// For <pybind11/pybind11.h> and the headers that it includes.
static const char *pragmas(Task *task, const Project *project, const char *name, bool is_implementation) {
    HeaderSurvey survey;
    if (!survey_header(task, project, &project->cpp_flags, "pybind11/pybind11.h", NULL, &survey)) return NULL;
    Strings headers = glob_below(task->arena, project->torch.include_dir, "pybind11/{,detail/}*.h"), reached = {0};
    EACH(header, headers) {
        if (!survey_reaches(&survey, path_below(*header, project->torch.include_dir))) continue;
        Text quoted = text_new(task->arena);
        text_add_c_string(&quoted, *header);
        ADD(task->arena, &reached, quoted.data);
    }
    return interface_pragmas(task->arena, reached, name, is_implementation);
}

const char *pragmas_for_helper(Task *task, const Project *project) { return pragmas(task, project, "pybind11", true); }

const char *pragmas_for_source(Task *task, const Precompiled *header) {
    return leaves_out_pybind11(header) && !is_common(header) ? pragmas(task, header->project, "source", true) : "";
}

const char *without_pybind11s_code(Task *task, const Precompiled *header) {
    const char *start = pragmas(task, header->project, "pybind11", false), *end = pragmas_for_source(task, header);
    if (!start || !end) return NULL;
    const char *rest = strstr(header->text, REAL_BINDINGS_INCLUDE) + strlen(REAL_BINDINGS_INCLUDE);
    return arena_format(task->arena, "%s%.*s%s%s", start, (int)(rest - header->text), header->text, end, rest);
}

bool has_ndebug(const Precompiled *header) { return equal(header->core.macros, NDEBUG_MACRO); }

// The helper is built by CXX, with the common flags. It also serves those that only choose instructions, as it has no
// loop or sum for them to change.
bool leaves_out_pybind11(const Precompiled *header) {
    const Project *project = header->project;
    const HostFlags *flags = header->flags;
    if (project->torch.is_isolated) return false; // the pragmas name its folder, so nothing would be used twice
    EACH(flag, flags->dialect) {
        if (!equal(*flag, project->torch.standard) && !is_only_for_code(*flag) &&
            !one_of(*flag, "-fopenmp -Ofast -ffast-math -mfma -mf16c") &&
            !starts_with_any(*flag, "-march= -mtune= -mavx -msse"))
            return false;
    }
    return header->route == ROUTE_LEAN && starts_with(header->core.includes, REAL_BINDINGS_INCLUDE) &&
           (!*header->core.macros || has_ndebug(header)) && header->instantiates && !flags->compiler.is_clang &&
           !project->is_compared && equal(flags->compiler.proper, project->compiler.proper);
}
