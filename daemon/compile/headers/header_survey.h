// What an installed header, with all that it includes, may do with macros. Conditions are ignored, so the answers
// cover every pass and every set of flags: "no" is certain, and "yes" means that the compiler must be asked.
#pragma once

#include "daemon/compile/spec/project.h"
#include "daemon/syntax/preprocess.h"

typedef struct {
    uint64_t hash; // of its name
    uint64_t text; // where its definitions are among the survey's strings, one to a line
} SurveyedMacro;

typedef struct {
    const uint64_t *hashes; // sorted, of each use with its name
    size_t count;
    const SurveyedMacro *macros; // sorted
    size_t macro_count;
    const char *strings;
    const char *names; // that it includes from the search path, one to a line
    const char
        *naming_words;      // from which its includes compute headers' names, as in "#include CONFIG_HEADER"; likewise
    const char *unfollowed; // the operand of such an include that the survey couldn't follow, or ""
} HeaderSurvey;

// The files that the survey depends on are added to the product's inputs.
bool survey_header(Task *task, const Project *project, const HostFlags *flags, const char *header, Product *product,
                   HeaderSurvey *out);

unsigned surveyed_uses(const HeaderSurvey *survey, const char *name, size_t length);      // a set of MacroUse
Strings surveyed_definitions(Arena *arena, const HeaderSurvey *survey, const char *name); // what follows "#define "
bool survey_reaches(const HeaderSurvey *survey, const char *header);

// The folders that installed headers come from, in the order of the search.
Strings installed_search_dirs(Task *task, const Project *project, const HostFlags *flags);
