# Builds the source package and both wheels for a version's tag, and attaches them to a draft release.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

jobs:
  build:
    runs-on: ubuntu-24.04
    container: debian:12 # make/manylinux.py takes two libraries from this release
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates git make python3 python3-venv
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: python3 -m venv .venv && .venv/bin/pip install auditwheel build patchelf wheel
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  try:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: python3 -m venv venv && venv/bin/pip install --no-index --find-links . --only-binary kjit kjit
      - run: venv/bin/kjit doctor

  draft:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft ./*
        env:
          GH_TOKEN: ${{ github.token }}
