# make          build the library, the command and the Python package in build/release
# make demo     install what is missing, build, and convert a small real trace
# make test     install what is missing, lint, and run every test with and without sanitizers
# make quick    the fast tests, for daily work; ARGS= goes to pytest
# make lint     clang-format, clang-tidy, ruff and mypy; `make format` fixes what a tool can
# make bench    ratios and peak memory beside the peers; ARGS=--help tells more
# make clean
#
# tools/packages.txt lists what gets installed. Python packages go into VENV, and nowhere else.

BUILD ?= build
JOBS ?= $(shell nproc)
CLANG_FORMAT ?= clang-format-19
CLANG_TIDY ?= clang-tidy-19
BENCH_DIR ?= $(BUILD)/bench
VENV ?= $(BUILD)/venv
override VENV := $(abspath $(VENV))
export VENV

PYTHON = $(VENV)/bin/python
RELEASE = $(abspath $(BUILD))/release
SANITIZED = $(abspath $(BUILD))/sanitized
C_FILES = $(shell find include src cli python tests bench -name '*.[ch]')

# $(call compile,FOLDER,CMAKE OPTIONS). Without the virtual environment, Python is left out.
compile = cmake -S . -B $(1) -G Ninja --log-level=WARNING -DTRACEMILL_TESTS=ON $(2) \
	$$(test -x $(PYTHON) && echo -DTRACEMILL_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)) >/dev/null && \
	cmake --build $(1) -j $(JOBS)
# $(call using,FOLDER) starts a command that uses that build.
using = TRACEMILL_BUILD=$(1) PYTHONPATH=$(1)/python:tests
PYTEST = $(PYTHON) -m pytest -n $(JOBS)

# Python is not built with ASan, so its runtime must be loaded first, and C++'s for the readers
# that throw. Python never frees everything: leaks are looked for in the command and the C tests.
WITH_ASAN = ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)"

.PHONY: all strict sanitized demo test test-sanitized quick lint format bench clean
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

# A compiler that we have not met may warn, and that must not stop a user's build.
all:
	@$(call compile,$(RELEASE))

strict:
	@$(call compile,$(RELEASE),-DTRACEMILL_WERROR=ON)

sanitized:
	@$(call compile,$(SANITIZED),-DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 \
		'-DTRACEMILL_SANITIZE=address$(comma)undefined')
comma = ,

demo:
	@tools/setup build demo
	@$(MAKE) all
	@$(call using,$(RELEASE)) $(PYTHON) tools/demo.py $(RELEASE)/bin/tracemill $(BUILD)/demo

test:
	@tools/setup build lint test
	@$(MAKE) lint test-sanitized
	@$(call using,$(RELEASE)) $(PYTEST) $(ARGS)

# pytest must not capture the descriptors, or a sanitizer's report would die with the process.
test-sanitized: sanitized
	@$(call using,$(SANITIZED)) $(WITH_ASAN) $(PYTEST) --capture=sys \
		-m 'not unsanitized and not guest' $(ARGS)

quick:
	@tools/setup build test
	@$(MAKE) strict
	@$(call using,$(RELEASE)) $(PYTEST) -m 'not slow and not guest' $(ARGS)

lint:
	@tools/setup build lint test
	@$(MAKE) strict
	@echo $(CLANG_FORMAT) && $(CLANG_FORMAT) --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	@echo $(CLANG_TIDY) && echo $(filter %.c,$(C_FILES)) | \
		xargs -n 4 -P $(JOBS) $(CLANG_TIDY) --quiet -p $(RELEASE) --extra-arg=-fno-caret-diagnostics

format:
	@tools/setup lint
	@$(CLANG_FORMAT) -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

bench:
	@tools/setup build bench
	@$(MAKE) all
	@$(call using,$(RELEASE)) $(PYTHON) -m bench --dir $(BENCH_DIR) $(ARGS)

# Recording the benchmark's traces takes minutes, so they stay, as does the virtual environment.
clean:
	rm -rf $(RELEASE) $(SANITIZED) $(BUILD)/demo .mypy_cache .pytest_cache .ruff_cache
