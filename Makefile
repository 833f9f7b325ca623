# Each target sets up what it needs, in .venv/ and .tools/. ARGS goes to the program it runs.
PYTHON ?= python3
WORKERS ?= 4
ARGS ?=
CARGO ?= $(shell command -v cargo)

BIN := .venv/bin
UV := .tools/uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode
FETCH := $(BIN)/python -m tests.servers.tools
PEERS := pathway==0.33.0 'opentelemetry-sdk==1.39.*' duckdb er-evaluation==2.3.0 splink==5.0.0
DBSP := .tools/dbsp/target/release/dbsp_audit
ON_KVROCKS := tests/store/real_kvrocks.py tests/test_catching_up.py tests/changes/test_forget.py \
	$(addprefix tests/findings/test_,counted.py listing.py records.py) \
	$(addprefix tests/failures/test_,kafka.py workers.py redis.py::test_commits_whose_replies_are_lost_apply_once)

.PHONY: help test lint tools servers demo kafka bench failures soak kvrocks tenants managed storage debezium oldest constraints

help:
	@echo "make demo         watch a simulated engine go wrong, through a throw-away Kafka"
	@echo "make test         lint, types and tests, on real Redis, Kafka and Chromium"
	@echo "make lint         lint, import layers and types only"
	@echo "make tools        fetch what the tests need, to run .venv/bin/pytest by hand"
	@echo "make kafka        run a throw-away broker on 127.0.0.1:9092"
	@echo "make bench        run the benchmarks"
	@echo "make failures     run the tests that wait out stalls, dead brokers and dead processes"
	@echo "make soak         run the long test with random faults"
	@echo "make kvrocks      run the store's tests and the soak with Apache Kvrocks as the store"
	@echo "make tenants      run 20 audits on a Redis Cluster, killing a shard and a worker"
	@echo "make managed      run the tests against a broker with OAuth, expiring logins and size caps"
	@echo "make storage      run the tests that read from a real S3 server and PostgreSQL"
	@echo "make debezium     run the tests against real Debezium and PostgreSQL"
	@echo "make oldest       run the tests on the oldest libraries that pyproject.toml allows"
	@echo "make constraints  pin the dependencies again (ARGS=--upgrade for the newest)"

# The tests run side by side on tiny frames, where more threads only cost time.
test: export POLARS_MAX_THREADS ?= 1
test: .venv/.dev
	@$(MAKE) --no-print-directory -j2 tools lint
	@$(BIN)/python -m compileall -q g2audit_stream
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

tools: .venv/.dev servers
	@$(FETCH) deploy system

servers: .venv/.base
	@$(FETCH) redis kafka

demo: servers
	@$(BIN)/python -m tests.servers.kafka -- $(BIN)/g2audit demo --kafka {} $(ARGS)

kafka: .venv/.base
	@$(FETCH) kafka
	@$(BIN)/python -m tests.servers.kafka --port 9092 $(ARGS)

bench: .venv/.dev servers .tools/peers/.installed $(if $(CARGO),$(DBSP))
	@$(FETCH) kvrocks
	$(BIN)/python -m benchmarks $(ARGS)

failures: .venv/.dev servers
	$(BIN)/pytest -n $(WORKERS) --dist worksteal tests/failures/slow_*.py $(ARGS)

soak: .venv/.dev servers
	$(BIN)/python -m tests.soak $(ARGS)

kvrocks: export TEST_STORE := kvrocks
kvrocks: .venv/.dev servers
	@$(FETCH) kvrocks
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ON_KVROCKS)
	$(BIN)/python -m tests.soak $(ARGS)

tenants: .venv/.dev servers
	$(BIN)/python -m tests.tenants.fleet $(ARGS)

managed: .venv/.dev servers
	$(BIN)/pytest tests/managed/real_broker.py $(ARGS)

storage: .venv/.dev servers
	$(BIN)/pytest tests/storage/real_servers.py $(ARGS)

debezium: .venv/.dev servers
	@$(FETCH) debezium
	$(BIN)/pytest tests/debezium/real_connector.py $(ARGS)

# Only constraints.txt is tested otherwise, but users install beside libraries of their own.
oldest: export POLARS_MAX_THREADS ?= 1
oldest: tools
	$(UV) venv --quiet --clear -p $(BIN)/python .tools/oldest
	$(UV) pip compile --quiet -p .tools/oldest --resolution lowest-direct --only-binary :all: \
		$(addprefix --extra=,avro cloud delta embedded msk protobuf senzing sql) pyproject.toml >.tools/oldest.txt
	$(INSTALL) -p .tools/oldest -c .tools/oldest.txt -e '.[dev,embedded,msk,senzing]' \
		$$(grep ^playwright== constraints.txt)
	.tools/oldest/bin/pytest -n $(WORKERS) --dist worksteal $(ARGS)

constraints: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make constraints" -o constraints.txt pyproject.toml $(ARGS)

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check 'uv>=0.14,<0.15'

.venv/pyvenv.cfg .tools/peers/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

.venv/.base: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL) -p .venv -c constraints.txt -e '.[embedded]'
	@touch $@

.venv/.dev: .venv/.base
	$(INSTALL) -p .venv -c constraints.txt -e '.[dev,embedded,msk,senzing]'
	@touch $@

# Apart from ours, so that their pins do not become ours.
.tools/peers/.installed: | .tools/peers/pyvenv.cfg $(UV)
	$(UV) pip install --quiet -p .tools/peers $(PEERS)
	@touch $@

# Built from a copy, so that its lock file stays in .tools too. The first build takes minutes.
$(DBSP): benchmarks/peers/dbsp/Cargo.toml benchmarks/peers/dbsp/src/main.rs
	mkdir -p .tools/dbsp && cp -R benchmarks/peers/dbsp/. .tools/dbsp
	$(CARGO) build --release --manifest-path .tools/dbsp/Cargo.toml --target-dir .tools/dbsp/target
