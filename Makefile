# The front door. CMake does the building; docs/development.md describes each target.
PYTHON ?= python3
JOBS ?= $(shell nproc)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

C_FILES = $(shell find include src python/ext tests bench examples -name '*.[ch]')
TIDY_FILES ?= $(filter %.c,$(C_FILES))
CONFIGURE = cmake -S . -B build/$(1) -G Ninja -DWATTSPAN_WERROR=ON --log-level=WARNING
SANITIZED := -DWATTSPAN_TESTS=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
OPTIONS_c := -DWATTSPAN_TESTS=ON
OPTIONS_asan := $(SANITIZED) -DWATTSPAN_SANITIZE=address,undefined
OPTIONS_tsan := $(SANITIZED) -DWATTSPAN_SANITIZE=thread -DCMAKE_C_COMPILER=clang
OPTIONS_bench := -DWATTSPAN_BENCH=ON
OPTIONS_fuzz := -DWATTSPAN_FUZZ=ON -DWATTSPAN_SANITIZE=address,undefined -DCMAKE_C_COMPILER=clang \
	-DCMAKE_BUILD_TYPE=RelWithDebInfo
OPTIONS_lint := -DWATTSPAN_TESTS=ON -DWATTSPAN_BENCH=ON -DWATTSPAN_FUZZ=ON -DWATTSPAN_PYTHON=ON \
	-DCMAKE_C_COMPILER=clang

.PHONY: install test test-python bench lint format

.venv/ready: requirements-dev.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt
	touch $@

install: .venv/ready
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall \
		-Cbuild-dir=build/python -Ccmake.define.WATTSPAN_WERROR=ON .

build-%:
	$(call CONFIGURE,$*) $(OPTIONS_$*)
	cmake --build build/$* $(if $(ONLY),--target $(ONLY))

test-c test-asan test-tsan: test-%: build-%
	ctest --test-dir build/$* --output-on-failure $(if $(ONLY),-R '^$(ONLY)$$')

test-python: install
	$(BIN)/python -m pytest

test: test-c test-asan test-tsan test-python

bench: install build-bench
	$(BIN)/python bench/main.py $(ROWS)

lint: .venv/ready
	clang-format --dry-run --Werror $(C_FILES)
	ruff check
	ruff format --check
	mypy
	$(call CONFIGURE,lint) $(OPTIONS_lint)
	echo $(TIDY_FILES) | xargs -n 4 -P $(JOBS) clang-tidy --quiet -p build/lint
