# Runs all that a change must pass. No GPU is needed.
name: ci
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container:
      image: debian:12 # the release whose clang-format and clang-tidy the code is held to
      options: --init --cap-add SYS_PTRACE # daemons are reaped when they end, and gdb can attach
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2 # for `make hiprtc`
        with:
          init-shell: none
      - run: .ci/run
