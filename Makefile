# The front door. CMake does the building; docs/development.md describes each target.
PYTHON ?= python3
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 600
PYTHONS ?= $(PYTHON)
SUITE ?= core
RESULTS ?= build/gpu-results
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST = $(BIN)/python -m pytest --numprocesses=$(1) --dist=loadfile $(PYTEST_OPTIONS)
OUTER_PATH := $(PATH)
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

C_FILES = $(shell find include src python/ext tests bench examples -name '*.[ch]')
TIDY_FILES ?= $(filter %.c,$(C_FILES))
FUZZERS = $(patsubst tests/fuzz/fuzz_%.c,fuzz-%,$(wildcard tests/fuzz/fuzz_*.c))

CONFIGURE = cmake -S . -B build/$(1) -G Ninja -DWATTSPAN_WERROR=ON --log-level=WARNING $(OPTIONS_$(1))
SANITIZED := -DWATTSPAN_TESTS=ON -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1
OPTIONS_c := -DWATTSPAN_TESTS=ON -DCMAKE_PREFIX_PATH=$(CURDIR)/build/native-root/usr
OPTIONS_asan := $(SANITIZED) -DWATTSPAN_SANITIZE=address,undefined
OPTIONS_tsan := $(SANITIZED) -DWATTSPAN_SANITIZE=thread -DCMAKE_C_COMPILER=clang
OPTIONS_aarch64 := -DWATTSPAN_TESTS=ON -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64.cmake
OPTIONS_bench := -DWATTSPAN_BENCH=ON
OPTIONS_fuzz := -DWATTSPAN_FUZZ=ON -DWATTSPAN_SANITIZE=address,undefined -DCMAKE_C_COMPILER=clang \
	-DCMAKE_BUILD_TYPE=RelWithDebInfo
OPTIONS_lint := -DWATTSPAN_TESTS=ON -DWATTSPAN_BENCH=ON -DWATTSPAN_FUZZ=ON -DWATTSPAN_PYTHON=ON \
	-DCMAKE_C_COMPILER=clang

.PHONY: demo core-tools system dev-tools install test test-c test-python test-extended test-asan \
	test-tsan test-python-extended test-aarch64 test-gpu rehearse-gpu test-fallback wheel test-wheel \
	test-old-transformers test-clusters test-trackers bench fuzz \
	lint lint-c lint-python lint-web format clean

demo: $(BIN)/python
	@echo "Building wattspan into .venv ..."
	@$(PIP) -Cbuild-dir=build/demo .
	@$(BIN)/python examples/demo.py
	@echo && $(BIN)/wattspan report

$(BIN)/python:
	@scripts/make-venv $(PYTHON) .venv

# What `make test` needs. It takes no root.
core-tools: | $(BIN)/python
	@scripts/find-core-tools build/native-root

.venv/core-ready: requirements-test.txt | $(BIN)/python
	$(PIP) -r requirements-test.txt
	touch $@

# What the other targets need.
dev-tools: .venv/ready | system

system:
	@scripts/install-system-packages apt-packages.txt

.venv/ready: requirements-dev.txt requirements-test.txt | $(BIN)/python
	$(PIP) -r requirements-dev.txt
	touch $@

install: .venv/core-ready | core-tools
	$(PIP) --no-build-isolation --no-deps --force-reinstall -Cbuild-dir=build/python \
		-Ccmake.define.WATTSPAN_WERROR=ON .

build-c: | core-tools
build-asan build-tsan build-aarch64 build-bench build-fuzz: | system

build-c build-asan build-tsan build-aarch64 build-bench build-fuzz: build-%:
	$(call CONFIGURE,$*)
	cmake --build build/$* $(if $(ONLY),--target $(ONLY))

test: test-c test-python

test-extended: test-asan test-tsan test-python-extended test-fallback

test-c test-asan test-tsan test-aarch64: test-%: build-%
	ctest --test-dir build/$* --output-on-failure --parallel $(JOBS) $(if $(ONLY),-R '^$(ONLY)$$')

build-aarch64: build/aarch64-root

build/aarch64-root:
	scripts/install-system-packages apt-packages-aarch64.txt
	scripts/fetch-libraries $@ arm64 libcmocka0 libcmocka-dev zlib1g zlib1g-dev

# Many of these only wait, so twice as many as there are cores run at once.
test-python: install
	$(call PYTEST,$$((2 * $(JOBS)))) -m 'not extended'

test-python-extended: dev-tools install
	OMP_NUM_THREADS=1 $(call PYTEST,$(JOBS)) -m extended

# With nothing on PATH, pip can find no compiler. The files after the first also run on the C core.
test-fallback: .venv/ready
	rm -rf build/fallback
	WATTSPAN_PURE_PYTHON=1 PATH=/nowhere $(PIP) --no-build-isolation --no-deps --target build/fallback .
	OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR)/build/fallback $(BIN)/python -m pytest -m 'not needs_core' \
		$(patsubst %,tests/python/%.py,fallback_only test_measuring test_timers test_metrics \
		test_nested test_public_names)

# For a node that is offline: it takes the Python and torch that are there, and not .venv's.
test-gpu:
	@PATH="$(OUTER_PATH)" $(PYTHON) tests/gpu/main.py "$(RESULTS)"

rehearse-gpu: .venv/ready
	$(BIN)/python tests/gpu/rehearse.py build/gpu-rehearsal

# $(call BESIDE,FOLDER,ARGUMENTS) installs packages into build/FOLDER, leaving .venv as it is.
BESIDE = test -d build/$(1) || $(PIP) --target build/$(1) $(2)

test-old-transformers: dev-tools install
	$(call BESIDE,transformers-4.40,--no-deps transformers==4.40.2 accelerate==0.30.1 \
		tokenizers==0.19.1 huggingface_hub==0.24.7 requests urllib3 charset-normalizer)
	$(call BESIDE,transformers-4.44,--no-deps transformers==4.44.2 accelerate==0.33.0 \
		tokenizers==0.19.1 huggingface_hub==0.24.7 requests urllib3 charset-normalizer)
	for version in 4.40 4.44; do PYTHONPATH=$(CURDIR)/build/transformers-$$version \
		HF_HUB_OFFLINE=1 $(BIN)/python -m pytest -p no:huggingface_hub \
		tests/python/test_old_transformers.py || exit; done

# Slurm resolves names only if there is an IPv4 address other than 127.0.0.1.
test-clusters: dev-tools install
	scripts/install-system-packages apt-packages-clusters.txt
	$(call BESIDE,ray,'ray[train]')
	PYTHONPATH=$(CURDIR)/build/ray unshare --net --uts sh -ec 'hostname localhost; \
		ip link set lo up; ip address add 127.0.0.2/8 dev lo; \
		$(BIN)/python -m pytest tests/python/real_clusters.py'

test-trackers: dev-tools install
	$(call BESIDE,trackers,mlflow-skinny sqlalchemy alembic wandb)
	PYTHONPATH=$(CURDIR)/build/trackers $(BIN)/python -m pytest tests/python/real_trackers.py

wheel: $(BIN)/python
	scripts/make-wheel

test-wheel: wheel | core-tools
	scripts/test-wheel $(SUITE) $(PYTHONS)

bench: dev-tools install build-bench
	$(BIN)/python bench/main.py $(ROWS)

fuzz: $(FUZZERS)

fuzz-%: build-fuzz
	mkdir -p build/fuzz/corpus-$*
	build/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 -malloc_limit_mb=256 \
		-artifact_prefix=build/fuzz/ $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		build/fuzz/corpus-$* $(wildcard tests/fuzz/seeds/$*)

node_modules: package-lock.json | system
	npm ci --no-audit --no-fund
	touch $@

lint: lint-python lint-web lint-c

lint-python: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lint-web: node_modules
	npm run --silent lint

lint-c: dev-tools
	@clang-format --dry-run --Werror $(C_FILES)
	$(call CONFIGURE,lint)
	@echo $(TIDY_FILES) | xargs -n 4 -P $(JOBS) clang-tidy --quiet -p build/lint

format: dev-tools
	@clang-format -i $(C_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf build dist .venv node_modules
