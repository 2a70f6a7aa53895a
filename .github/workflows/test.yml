# The tests on each system itself. .ci/run has the sanitizers, linters and other programs' tests.
name: test
on: [push, pull_request]
permissions:
  contents: read

env:
  CMAKE_GENERATOR: Ninja
  CFLAGS: -Wno-deprecated-declarations # For cmocka 2.
  CTEST_OUTPUT_ON_FAILURE: 1
  CTEST_NO_TESTS_ACTION: error
  CTEST_PARALLEL_LEVEL: 2

jobs:
  linux:
    strategy:
      fail-fast: false
      matrix:
        machine: [ubuntu-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.machine }}
    container: gcc:16
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: lukka/get-cmake@latest
      - run: apt-get update && apt-get install -y libcmocka-dev
      - run: cmake -B build -DEBB_HOST_TESTS=OFF && cmake --build build && ctest --test-dir build

  macos:
    strategy:
      fail-fast: false
      matrix:
        machine: [macos-latest, macos-15-intel]
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: lukka/get-cmake@latest
      - run: brew install cmocka
      - run: cmake -B build -DEBB_HOST_TESTS=OFF && cmake --build build && ctest --test-dir build

  windows:
    runs-on: windows-latest
    timeout-minutes: 30
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - uses: actions/checkout@v5
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          update: true
          install: diffutils
          pacboy: gcc:p cmake:p ninja:p cmocka:p
      - run: cmake -B build -DEBB_HOST_TESTS=OFF && cmake --build build && ctest --test-dir build
