# Needs Python 3.11 or later, and gcc or clang. The first run compiles the kernels, which takes two or three minutes.
PYTHON ?= python3
VENV ?= .venv
NATIVE := $(shell find core service -name '*.pyx' -o -name '*.px[id]' -o -name '*.[ch]' -o -name '*.[ch]pp')

.PHONY: serve test locks

serve: $(VENV)/.built
	$(VENV)/bin/poolhouse serve $(FLAGS)

test: $(VENV)/.testable
	$(VENV)/bin/python -m pytest -q -n auto

$(VENV)/.built: pyproject.toml clients/python/pyproject.toml CMakeLists.txt $(NATIVE)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e '.[images,models]' -e clients/python
	touch $@

$(VENV)/.testable: $(VENV)/.built requirements/test.txt
	$(VENV)/bin/pip install -q -r requirements/test.txt
	touch $@

# The image's dependencies. Needs uv.
LOCK = uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-annotate --custom-compile-command 'make locks'
locks:
	$(LOCK) pyproject.toml --extra models -o deploy/runtime.lock
	printf 'cython\nnumpy\nscikit-build-core\n' | $(LOCK) - -o deploy/build.lock
