name: checks

on:
  push:
    branches-ignore: [nightly-history]
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    runs-on: ubuntu-24.04
    # The baselines come from Debian 12 and its Wine, which bootstrap.py installs.
    container:
      image: python:3.11-bookworm
      options: --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: .ci/run

  native:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: windows-2025, env: windows }
          - { runner: macos-15, env: macos }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6 # Its token stays, for reading the branch nightly-history.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python bootstrap.py -e test -- -m "not wine and not environment"
        shell: bash
      # No baseline was made on these hosts, so they are held to the history of the nightly.
      - run: python bootstrap.py -e nightly -- --step run --keep-history --env ${{ matrix.env }} --shard 1/7 --tier quick
        shell: bash

  workflows:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: docker://rhysd/actionlint:1.7.12
