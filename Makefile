# A thin layer over CMake. Each target installs the Debian packages that it lacks, and says so.
#
#   make                 the libraries and examples, in build/
#   make run             a Scheme program, and what the collector did for it
#   make test            the tests; TESTS=regex picks some, and SKIP=regex leaves some out
#   make test-FLAVOR     the same in build-FLAVOR/, for asan, tsan, clang, musl, aarch64, posix
#                        or windows, which runs under Wine
#   make cross           builds all for macOS, and the library for the BSDs, with zig cc
#   make install         under PREFIX
#   make amalgamation    ebb.c and its headers, in build/amalgamation/
#   make bench           the benchmarks, beside every peer that is installed
#   make soak            the model test for SOAK_SECONDS from SEED; REPLAY=N repeats one seed
#   make mixes           MIXES programs from SEED that mix features, each at two sizes
#   make fuzz            each libFuzzer target for FUZZ_SECONDS
#   make scale           the largest jobs, and how their cost grows; needs 16 GiB
#   make mutants         removes each safeguard in turn, and requires a test to fail
#   make coverage        the share of the library's lines that the tests run
#   make lint            the formatter's and linters' checks, and that folders use only those below

PREFIX ?= /usr/local
TESTS ?= .
SKIP ?= ^$$
SEED ?= $(shell date +%s)
SOAK_SECONDS ?= 3600
MIXES ?= 48
FUZZ_SECONDS ?= 600
FLAVORS := $(basename $(notdir $(wildcard cmake/flavors/*.cmake)))
export CMAKE_GENERATOR ?= Ninja
# The compiler that musl-gcc wraps.
export REALGCC ?= gcc
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

BUILD_PACKAGES := gcc libc6-dev cmake ninja-build systemtap-sdt-dev
TEST_PACKAGES := $(BUILD_PACKAGES) g++ clang-22 git libcmocka-dev pkg-config python3 spin guile-3.0
READER_PACKAGES := binutils gdb valgrind npm
CLIENT_PACKAGES := libgc-dev w3m poke nix-bin neko ecl guile-3.0
LINT_PACKAGES := $(TEST_PACKAGES) binutils clang-format-22 clang-tidy-22 shellcheck mypy flake8 libgc-dev \
  gcc-mingw-w64-x86-64-posix
clang_PACKAGES := libclang-rt-22-dev npm
posix_PACKAGES := $(clang_PACKAGES)
musl_PACKAGES := musl-tools
windows_PACKAGES := g++-mingw-w64-x86-64-posix npm wine wine64 lld-22 clang-tools-22
aarch64_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

CONFIGURE := cmake -S . --log-level=WARNING
# One more than there are cores, since several tests mostly sleep.
CTEST := ctest --output-on-failure --no-tests=error -j $$(($(CMAKE_BUILD_PARALLEL_LEVEL) + 1)) \
  -R '$(TESTS)' -E '$(SKIP)'

.PHONY: all run test $(FLAVORS:%=test-%) install amalgamation bench lint clean cross
.PHONY: soak mixes fuzz scale mutants coverage
.NOTPARALLEL:

all:
	@scripts/need $(BUILD_PACKAGES)
	$(CONFIGURE) -B build -DEBB_TESTS=OFF
	cmake --build build

run: all
	EBB_OPTIONS=log=stderr build/examples/scheme/ebb-scheme examples/scheme/programs/demo.scm

test:
	@scripts/need $(TEST_PACKAGES) $(READER_PACKAGES) $(CLIENT_PACKAGES)
	$(CONFIGURE) -B build -DEBB_TESTS=ON
	cmake --build build
	$(CTEST) --test-dir build

$(FLAVORS:%=test-%): test-%:
	@scripts/need $(TEST_PACKAGES) $($*_PACKAGES)
	$(CONFIGURE) -B build-$* -C cmake/flavors/$*.cmake $(CMOCKA)
	cmake --build build-$*
	$(CTEST) --test-dir build-$*

# Debian has no cmocka for the foreign targets, so they compile its source package.
test-musl test-aarch64 test-windows: CMOCKA := -DEBB_CMOCKA_SOURCE=build-cmocka/source
test-musl test-aarch64 test-windows cross: build-cmocka/source
test-windows: CTEST := scripts/with-wine build-windows/wine $(CTEST)
build-cmocka/source:
	@scripts/need dpkg-dev
	scripts/debian-source cmocka build-cmocka

cross:
	@scripts/need $(BUILD_PACKAGES) python3
	scripts/cross-build

install: all
	cmake --install build --prefix '$(PREFIX)'

amalgamation:
	@scripts/need python3
	python3 scripts/amalgamate.py build/amalgamation

bench:
	@scripts/need $(BUILD_PACKAGES) python3
	python3 bench/run.py

soak: ARGUMENTS = $(if $(REPLAY),$(REPLAY) -,$(SEED) )$(SOAK_SECONDS)
mixes: ARGUMENTS = $(SEED) $(MIXES)
soak mixes scale:
	@scripts/need $(TEST_PACKAGES)
	$(CONFIGURE) -B build -DEBB_TESTS=ON
	cmake --build build --target $@
	build/tests/reliability/$@ $(ARGUMENTS)

fuzz:
	@scripts/need $(TEST_PACKAGES) $(clang_PACKAGES)
	$(CONFIGURE) -B build-clang -C cmake/flavors/clang.cmake -DEBB_FUZZ_SECONDS=$(FUZZ_SECONDS)
	cmake --build build-clang --target fuzz

mutants:
	@scripts/need $(TEST_PACKAGES)
	python3 scripts/mutate.py

coverage:
	@scripts/need $(TEST_PACKAGES) $(READER_PACKAGES) gcovr
	scripts/coverage

lint:
	@scripts/need $(LINT_PACKAGES)
	$(CONFIGURE) -B build -DEBB_TESTS=ON
	cmake --build build --target ebb_parts
	python3 scripts/layers.py build
	scripts/lint

clean:
	rm -rf build build-*/
