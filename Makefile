# make score | paper | zip | compare | reproduce | env-2020 | bench | sample-data | suite | lint
#      test | test-all | test-gpu | test-2020 | test-image | test-floors
# Settings: MEASURE, DATA, SUBMISSION, OUT, PEER, and ARGS for any other flags.

PYTHON ?= python3
DATA = sample_data
OUT = out
BIN = .venv/bin

# Settings reach the commands as text, whatever quotes, spaces or dollars they hold.
quoted = '$(subst ','\'',$(value $1))'
flag = $(if $(value $2),--$1=$(call quoted,$2))
entry = $(call flag,measure,MEASURE) $(call flag,submission,SUBMISSION)
pytest = $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: score paper zip compare reproduce env-2020 bench sample-data suite lint
.PHONY: test test-all test-gpu test-2020 test-image test-floors

score: .venv/.kit
	@$(BIN)/pgdl score $(call quoted,DATA) --out $(call quoted,OUT) $(entry) $(ARGS)

paper: .venv/.kit
	@$(BIN)/pgdl reproduce --sample --out $(call quoted,OUT)/paper $(ARGS)

zip: .venv/.kit
	@$(BIN)/pgdl pack $(entry) $(ARGS)

compare: .venv/.kit
	@$(BIN)/pgdl compare $(call quoted,DATA) --out $(call quoted,OUT)/compare $(call flag,measure,MEASURE) $(ARGS)

reproduce: .venv/.kit
	@$(BIN)/pgdl reproduce --out $(call quoted,OUT)/reproduce $(ARGS)

env-2020: .venv-2020/ready
	@echo "To run an entry with the libraries of 2020, add: --python .venv-2020/bin/python"

bench: .venv/.kit
	@$(BIN)/python benchmarks/speed.py $(call flag,peer,PEER) $(ARGS)
	@if $(BIN)/pip show -q torch 2> /dev/null; then $(BIN)/python benchmarks/torch_speed.py; fi

# Trained aside and moved in whole, so that a stopped run leaves the old sample in place.
sample-data: .venv/.kit
	for recipe in recipes/sample/*.toml; do $(BIN)/pgdl zoo train $$recipe out/sample $(ARGS) || exit; done
	rm -r out/sample/input_data/house_numbers/dataset_1/test  # 118 MB that nothing here reads
	rm -rf sample_data/input_data sample_data/reference_data
	mv out/sample/input_data out/sample/reference_data sample_data/
	rm -rf out/sample

# One model that does not fit fails the run, but does not keep the other zoos from training.
suite: .venv/.kit
	@trap 'exit 130' INT; for recipe in recipes/suite/*.toml; do \
		$(BIN)/pgdl zoo train $$recipe zoos $(ARGS) || status=$$?; \
	done; exit $${status:-0}

test: .venv/.test
	$(pytest) -m 'not slow' $(ARGS)

test-all: .venv/.test
	$(pytest) $(ARGS)

test-gpu: .venv/.test
	$(BIN)/pytest -s tests/running/test_gpu.py -k on_the_gpu $(ARGS)

# What goes to a platform, on that of 2020 and on the versions in the bundle's default image.
test-2020 test-image: test-%: .venv/.test .venv-%/ready
	PGDL_OLD_PYTHON=$(CURDIR)/.venv-$*/bin/python $(BIN)/pytest tests/contract/test_old_stack.py \
		tests/models/test_keras_files.py $(ARGS)

# Every test, on the lowest versions that pyproject.toml admits.
test-floors: .venv-floors/ready
	.venv-floors/bin/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy sample_submission
	$(BIN)/lint-imports --no-cache
	$(BIN)/vermin -t=3.6- --eval-annotations --no-tips --violations complexity.py sample_submission \
		*_program src/pgdl_measures src/pgdl/contract

.venv/.kit: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pgdl-kit needs Python 3.11 or later: try make PYTHON=python3.12")'
	@test "$$(uname -sm)" != "Darwin x86_64" || { echo "pgdl-kit needs TensorFlow 2.18 or later, which is not built for Intel Macs."; exit 1; }
	@echo "Installing into .venv, which takes a few minutes the first time."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.kit
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

.venv-2020/ready:
	.ci/make-env $(@D) 3.6 tensorflow==2.2.0 'protobuf<3.20' 'numpy<1.19' scikit-learn pandas matplotlib
	@touch $@

.venv-image/ready:
	.ci/make-env $(@D) 3.9 tensorflow==2.9.1 numpy==1.22.4 scipy==1.8.1 scikit-learn==1.1.1 pandas==1.4.2
	@touch $@

.venv-floors/ready: pyproject.toml
	.ci/make-env $(@D) 3.11 --editable '.[test]' $$(sed -n 's/^ *"\([a-z0-9-]*\)>=\([0-9.]*\)[,"].*/\1==\2/p' $<) \
		$$(sed -n 's/^cluster = \["\(.*\)>=\(.*\)"\]/\1==\2/p' $<)
	@touch $@
