# zkTLS and zkML with their real programs. These are large and slow, so `make test` leaves them out.

PROOFS := $(BUILD)/proofs
ZKML := $(PROOFS)/venv/bin/aioum-zkml
MYPY_PATHS += proofs/zkml

.PHONY: proofs proofs-tools

proofs-tools: proofs/zktls/node_modules/.package-lock.json $(PROOFS)/models/other/verifying.key

$(ZKML): proofs/zkml/pyproject.toml
	python3 -m venv $(PROOFS)/venv
	$(PROOFS)/venv/bin/pip --disable-pip-version-check --quiet install --editable proofs/zkml onnx==1.24.0

$(PROOFS)/models/other/verifying.key: proofs/zkml/make_test_models.py proofs/zkml/aioum_zkml.py $(ZKML)
	rm -rf $(PROOFS)/models && mkdir $(PROOFS)/models
	$(PROOFS)/venv/bin/python $< $(PROOFS)/models
	cd $(PROOFS)/models && for model in listed other; do $(ZKML) setup $$model.onnx $$model --srs srs; done

$(PROOFS)/tls/server.pem:
	mkdir -p $(@D)
	cd $(@D) && openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=test-authority \
		-keyout authority.key -out authority.pem 2>/dev/null
	cd $(@D) && openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=localhost \
		-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false \
		-CA authority.pem -CAkey authority.key -keyout server.key -out server.pem 2>/dev/null

# The attestor listens on every interface, so the tests get a network that has only loopback.
proofs: export AIOUM_ZKML := $(ZKML)
proofs: export AIOUM_ZKTLS := $(CURDIR)/proofs/zktls/prove.mjs
proofs: export AIOUM_TEST_PROOFS := $(PROOFS)
proofs: proofs-tools contracts-tools $(PROOFS)/tls/server.pem
	cargo test --locked --workspace --test cli --no-run
	DISABLE_BGP_CHECKS=1 NODE_EXTRA_CA_CERTS=$(PROOFS)/tls/authority.pem unshare --net --map-root-user sh -c \
		'ip link set lo up && node proofs/zktls/guard.test.mjs && \
		cargo test --frozen --workspace --test cli proofs:: -- --ignored --nocapture'
