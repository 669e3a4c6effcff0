PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
LOCK := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
TOOLS := airflow dbt dagster
ENVIRONMENTS := $(TOOLS) remote prefect
GENERATED ?= clients/python

.PHONY: run test test-slow test-plugins test-clouds test-remote lint proto lock demo bench chaos

run: .venv/ready
	@$(BIN)/lockd serve

# Most tests wait on real timers, so more workers than cores still pays.
# Without stealing, one worker is left with a file of long waits while the others have finished.
test: .venv/ready
	$(BIN)/pytest -n 4 --dist worksteal -m 'not slow and not plugin and not cloud and not remote'

test-slow: .venv/drivers
	$(BIN)/pytest -n 4 --dist worksteal -m slow

test-plugins: .venv/ready $(TOOLS:%=.venv-%/ready)
	$(BIN)/pytest -n 3 --dist loadgroup -m plugin

test-clouds: .venv-clouds/ready
	tests/clouds/isolated .venv-clouds/bin/pytest -n 4 --dist worksteal -m cloud tests/clouds

# One process, so that there is one Trino. The cells of the table run side by side in its threads.
test-remote: .venv/ready .venv-remote/ready $(if $(shell command -v micromamba),.venv-trino-server/ready)
	$(BIN)/pytest -m remote tests/remote

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto

demo: .venv/ready
	@$(BIN)/python examples/demo.py

bench: .venv/ready
	$(BIN)/python -m bench $(PARTS)

chaos: .venv/ready
	$(BIN)/python -m chaos $(OPTIONS)

proto: .venv-codegen/ready
	.venv-codegen/bin/python -m grpc_tools.protoc -Iproto --python_out=.venv-codegen --pyi_out=.venv-codegen lockd/v1/lockd.proto
	mkdir -p $(GENERATED)/lockd_proto $(GENERATED)/lockd_client
	sed -e 's/^from google.protobuf import descriptor_pool .*/from lockd_proto.pool import POOL/' \
		-e 's/_descriptor_pool.Default()/POOL/' -e 's/lockd.v1.lockd_pb2/lockd_proto.lockd_pb2/' \
		.venv-codegen/lockd/v1/lockd_pb2.py >$(GENERATED)/lockd_proto/lockd_pb2.py
	cp .venv-codegen/lockd/v1/lockd_pb2.pyi $(GENERATED)/lockd_proto
	.venv-codegen/bin/python proto/records.py >$(GENERATED)/lockd_client/records.py

# Needs uv.
lock:
	$(LOCK) pyproject.toml requirements/dev.in -o requirements/dev.txt
	$(LOCK) pyproject.toml --extra bigquery --extra databricks --extra snowflake requirements/clouds.in -o requirements/clouds.txt
	for set in drivers codegen; do $(LOCK) requirements/$$set.in -o requirements/$$set.txt || exit; done
	for tool in $(ENVIRONMENTS); do \
		$(LOCK) clients/python/pyproject.toml requirements/$$tool.in -o requirements/$$tool.txt || exit; \
	done

.venv/ready: requirements/dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("lockd needs Python 3.11 or newer. Name one with PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP_INSTALL) -r requirements/dev.txt
	$(BIN)/python $(PIP_INSTALL) --no-deps --no-build-isolation --editable .
	@touch $@

.venv/drivers: .venv/ready requirements/drivers.txt
	$(BIN)/python $(PIP_INSTALL) -r requirements/drivers.txt
	@touch $@

# The cloud vendors' libraries, with the server beside them.
.venv-clouds/ready: requirements/clouds.txt pyproject.toml
	$(PYTHON) -m venv .venv-clouds
	.venv-clouds/bin/python $(PIP_INSTALL) -r $< --editable .
	@touch $@

.venv-codegen/ready: requirements/codegen.txt
	$(PYTHON) -m venv .venv-codegen
	.venv-codegen/bin/python $(PIP_INSTALL) -r requirements/codegen.txt
	@touch $@

# Each tool has an environment of its own, with the client beside it.
$(ENVIRONMENTS:%=.venv-%/ready): .venv-%/ready: requirements/%.txt clients/python/pyproject.toml
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python $(PIP_INSTALL) -r $< --editable clients/python
	.venv-$*/bin/python -m pip check
	@touch $@

# By its address, which leaves out its Java: conda-forge has none for Arm, and Debian's will do.
.venv-trino-server/ready:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) "$$(micromamba search -c conda-forge trino-server=434 --json \
		| $(PYTHON) -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')"
	@touch $@
