name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os:
          - ubuntu-24.04-arm
          - windows-latest
          - windows-11-arm
          - macos-latest
          - macos-15-intel
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install . pytest nbval hypothesis pandas scipy
      - run: adjoint-explorer check
      - run: python -m pytest tests/acceptance

  versions:
    strategy:
      fail-fast: false
      matrix:
        stack: [lowest, newest, colab, binder]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make "test-${{ matrix.stack }}"
