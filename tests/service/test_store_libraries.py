"""kjit opens the stores' libraries at run time, with declarations of its own. These must be theirs."""

import subprocess

import pytest

from support import ROOT

CHECKS = """
#define KJIT_VENDOR_TYPES
#include "cache/remote/libraries_api.h"
#define CONSTANT(name, value) _Static_assert(name == value, #name);
#define FUNCTION(result, name, list) CONSTANT(__builtin_types_compatible_p(__typeof__(name), result list), 1)
#define WORD(type) CONSTANT(sizeof(type), sizeof(unsigned))
#define OURS(name) (HIREDIS_MAJOR ? offsetof(RedisReply1, name) : offsetof(RedisReply0, name))
#define MEMBER(name) CONSTANT(offsetof(redisReply, name), OURS(name))
"""
CASES = {
    "sodium.h": "SODIUM_CONSTANTS(CONSTANT) SODIUM_FUNCTIONS(FUNCTION) "
    "CONSTANT(sizeof(crypto_auth_hmacsha256_state), sizeof(HmacState))",
    "zstd.h": "ZSTD_FUNCTIONS(FUNCTION)",
    "curl/curl.h": "CURL_CONSTANTS(CONSTANT) CURL_FUNCTIONS(FUNCTION) WORD(CURLcode) WORD(CURLoption) WORD(CURLINFO)",
    "hiredis/hiredis.h": "HIREDIS_CONSTANTS(CONSTANT) HIREDIS_FUNCTIONS(FUNCTION) "
    "MEMBER(type) MEMBER(integer) MEMBER(len) MEMBER(str)",
}


def check_syntax(source):
    return subprocess.run(
        ["cc", "-fsyntax-only", f"-I{ROOT}", "-xc", "-"], input=source, capture_output=True, text=True
    )


@pytest.mark.unsanitized
@pytest.mark.parametrize("header", CASES)
def test_declarations_match(header):
    if check_syntax(f"#include <{header}>\n").returncode:
        pytest.skip(f"{header} is not installed: run `make stores`")
    done = check_syntax(f"#include <{header}>\n{CHECKS}\n{CASES[header]}\n")
    assert done.returncode == 0, done.stderr
