PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
OLD_VENV := .venv-old
TORCH_VENV := .venv-torch

# Many tests wait for a timeout or a daemon, so three workers keep two cores busy.
PYTEST := $(BIN)/pytest -n 3 --dist worksteal

.PHONY: run test test-gpu lint docs rigs rig-packages numactl quick-start

run: $(VENV)/.installed numactl
	$(BIN)/numabench run scenarios/resnet.yaml

# With RIGS=1, it also installs the rigs and runs the tests that need them.
test: quick-start numactl $(if $(RIGS),rigs)
	$(PYTEST) $(if $(RIGS),,-m 'not rig') $(PYTEST_ARGS)

# The tests start numabench hundreds of times, and Python may be set never to cache bytecode.
# Collecting garbage is a quarter of TensorFlow's import, so processes under pytest do it rarely.
quick-start: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q numabench tests/support
	cp tests/support/rare_collections.pth $(VENV)/lib/python*/site-packages

# One at a time, since they fill the card. They need 'tensorflow[and-cuda]', PyTorch or JAX.
test-gpu: $(VENV)/.installed-dev numactl
	$(BIN)/pytest -m gpu tests/gpu $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The schema and the reference follow from the declarations in numabench/scenario/settings.py.
docs: $(VENV)/.installed-dev
	$(BIN)/python -m tests.support.generated_docs

# What the slow tests need besides: a multi-node kernel, other allocators, the oldest dependencies.
rigs: $(TORCH_VENV)/.installed rig-packages $(OLD_VENV)/.installed .venv-lint/bin/actionlint

# apt allows one user at a time, so this waits for the one other rule of `rigs` that may call it.
rig-packages: | $(BIN)/pip
	@.ci/need numactl:numactl \
		lstopo-no-graphics:hwloc-nox qemu-system-x86_64:qemu-system-x86 cpio:cpio \
		:busybox-static :libjemalloc2 :libtcmalloc-minimal4 git:git git-lfs:git-lfs \
		dot:graphviz g++:g++ chromium:chromium ip:iproute2 curl:curl \
		systemd-analyze:systemd docker-compose:docker-compose \
		:slurmctld :slurmd :slurm-client :munge

numactl:
	@.ci/need numactl:numactl

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"numabench needs Python 3.11 or later; run: make PYTHON=python3.11")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/need :python3-venv
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[onnx,openvino]'
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

# The oldest release of every dependency, beside another build of TensorFlow, without numabench.
$(OLD_VENV)/.installed: requirements-without-tensorflow.txt | $(BIN)/pip
	$(PYTHON) -m venv $(OLD_VENV)
	sed 's/>=/==/' $< >$(OLD_VENV)/lower-bounds.txt
	$(OLD_VENV)/bin/pip install --quiet 'tensorflow-cpu==2.16.1' -r $(OLD_VENV)/lower-bounds.txt
	touch $@

# The other frameworks and numabench's dependencies, without TensorFlow.
$(TORCH_VENV)/.installed: requirements-without-tensorflow.txt | $(BIN)/pip
	$(PYTHON) -m venv $(TORCH_VENV)
	$(TORCH_VENV)/bin/pip install --quiet 'torch==2.13.0' jax keras safetensors -r $<
	touch $@

.venv-lint/bin/actionlint:
	@command -v micromamba >/dev/null || \
		{ echo "actionlint comes from conda-forge; install micromamba, and try again" >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-lint --channel conda-forge actionlint
