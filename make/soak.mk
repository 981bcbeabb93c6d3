SOAK += soak-processes

.PHONY: soak-processes

soak-processes: contracts-tools python-install
	AIOUM_SOAK_CALLS=10000 $(PYTEST) --capture=no tests/soak
