# Each target sets up .venv first, so it is the only command that a new machine needs.
PYTHON ?= python3
# The release that the figures were measured with. `make demo TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test test-gpu benchmark

demo: .venv/ready
	$(BIN)/snn-models demo

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist loadfile

# A warning from a library on the GPU must not stop the run. Leaving our kernels must.
test-gpu: .venv/ready .venv/peers
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(BIN)/pytest -q -m gpu -W default -W "error:the Triton kernels"
	$(BIN)/python benchmarks/gpu.py

benchmark: .venv/ready .venv/peers
	$(BIN)/python benchmarks $(or $(PHOTOS),$(error give a folder of JPEG photographs: PHOTOS=...))

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

.venv/peers: .venv/ready
	$(BIN)/pip install --quiet loguru
	$(BIN)/pip install --quiet --no-deps spikingjelly==2.0.0
	touch $@
