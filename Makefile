# For people. CMake does the building.
BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
FASHION ?= /usr/share/datasets/fashion-mnist
CMAKE_FLAGS ?=
MXNET_MODELS ?= ../shared/models/mxnet
PREFIX ?= /usr/local
# Python tools and the peer frameworks live outside the checkout.
ENVIRONMENTS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/hardy
MAKEFLAGS += --no-print-directory
# With this, PYTHONPATH=$(BUILD)/python imports the package.
WITH_PYTHON = -DHARDY_PYTHON=ON -DPython_EXECUTABLE="$$(tools/find-python)"

# PREFIX as an absolute path, also where the shell has left its ~ alone.
PLACE = $(shell realpath -ms "$(patsubst ~/%,$(HOME)/%,$(PREFIX))")

# $(call compile,FOLDER,CMAKE FLAGS,TARGETS)
compile = cmake -S . -B $(1) --log-level=WARNING $(2) $(CMAKE_FLAGS) >/dev/null && \
          cmake --build $(1) --parallel $(JOBS) $(if $(3),--target $(3))

.PHONY: all demo test test-sanitized test-threads test-emulated test-conformance test-wheel test-full lint format \
        fuzz test-damaged bench-loading \
        jar demo-clojure test-clojure acceptance-cortex ptx test-ptx test-cuda test-oclgrind test-opencl install uninstall deb wheel test-abi abi-baseline test-install \
        bench bench-eager bench-resources bench-caffe bench-chainer bench-sim bench-ranks acceptance acceptance-caffe acceptance-mxnet bench-mxnet expected-chainer clean

all:
	@$(call compile,$(BUILD))

demo:
	@tools/packages build $(if $(wildcard $(FASHION)),,demo)
	@$(MAKE) all
	@mkdir -p $(BUILD)/demo
	$(BUILD)/hardy train examples/fashion/net.json --data $(FASHION) --epochs 3 --save $(BUILD)/demo/fashion.onnx

install:
	@$(call compile,$(BUILD),-DCMAKE_INSTALL_PREFIX="$(PLACE)")
	@DESTDIR="$(DESTDIR)" tools/install "$(PLACE)" $(BUILD)

uninstall:
	@DESTDIR="$(DESTDIR)" tools/install --undo "$(PLACE)"

deb:
	@tools/packages build deb
	@$(call compile,$(BUILD),-DCMAKE_INSTALL_PREFIX=/usr)
	@tools/make-deb $(BUILD)

# For the python3 that is first on the PATH, and for this system's glibc or a later one.
wheel: TOOLS = $(ENVIRONMENTS)/release-$(shell python3 -c 'import sys; print(sys.implementation.cache_tag)')
wheel:
	@tools/packages build python-build
	@tools/environment $(TOOLS) tools/release-requirements.txt
	@rm -rf $(BUILD)-wheel/plain && mkdir -p $(BUILD)
	$(TOOLS)/bin/pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation \
	    --config-settings build-dir=$(BUILD)-wheel --wheel-dir $(BUILD)-wheel/plain .
	PATH="$(TOOLS)/bin:$$PATH" python tools/repair_wheel.py $(BUILD)-wheel/plain/*.whl $(BUILD)

test:
	@tools/packages build test
	@$(call compile,$(BUILD),-DHARDY_TESTS=ON $(WITH_PYTHON))
	cd $(BUILD) && ctest --parallel $(JOBS) --output-on-failure

# SKIP is a pattern of test names to leave out.
test-sanitized:
	@$(call compile,$(BUILD)-sanitized,-DHARDY_TESTS=ON -DHARDY_SANITIZE=address$(COMMA)undefined)
	cd $(BUILD)-sanitized && ctest --parallel $(JOBS) --output-on-failure $(if $(SKIP),-E '$(SKIP)')

test-threads:
	@$(call compile,$(BUILD)-threads,-DHARDY_TESTS=ON -DHARDY_SANITIZE=thread,base.pool graph.session graph.eager)
	cd $(BUILD)-threads && ctest --output-on-failure -R 'base.pool|graph.session|graph.eager$$'

# Kernels for processors that this one may not be: AVX-512 through SIMDe, and NEON under qemu-user.
SETS ?= avx512 neon
test-emulated: $(addprefix test-emulated-,$(SETS))
test-emulated-neon: CROSS = -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc
test-emulated-neon: EMULATOR = qemu-aarch64
test-emulated-%:
	@tools/packages build emulation
	@cmake -S tests/emulated -B $(BUILD)-$* --log-level=WARNING -DSET=$* $(CROSS) >/dev/null
	@cmake --build $(BUILD)-$* --parallel $(JOBS) >/dev/null
	$(EMULATOR) $(BUILD)-$*/instruction_sets $(SAMPLES)
	$(EMULATOR) $(BUILD)-$*/sim_kernels

test-conformance: all
	@tools/packages test conformance
	$$(tools/find-python) tests/conformance/onnx_suite.py

# Builds a wheel, installs it beside NumPy 2 outside the checkout, and runs the package's tests on that.
test-wheel:
	@tools/packages build test python
	@tools/environment $(ENVIRONMENTS)/wheel tools/wheel-requirements.txt
	$(ENVIRONMENTS)/wheel/bin/pip install --quiet --disable-pip-version-check --force-reinstall --no-deps \
	    --no-build-isolation --config-settings build-dir=$(BUILD)-wheel .
	$(ENVIRONMENTS)/wheel/bin/python -m pytest -q -p no:cacheprovider tests/python

# ARGS go to the script. See docs/fuzzing.md.
fuzz: all
	@tools/packages test fuzz
	@$(call compile,$(BUILD)-fuzz,-DHARDY_TESTS=ON -DCMAKE_C_COMPILER=clang-14 \
	    -DHARDY_SANITIZE=address$(COMMA)undefined$(COMMA)fuzzer-no-link,fuzzer)
	$$(tools/find-python) -B tests/fuzz/campaign.py --fuzzer $(BUILD)-fuzz/tests/fuzzer --hardy $(BUILD)/hardy \
	    --folder $(ENVIRONMENTS)/fuzz $(ARGS)

# The real models are other people's data, kept outside.
SHARED ?= ../shared
test-damaged: all
	@tools/packages test
	$(if $(wildcard $(SHARED)/models),$$(tools/find-python) -B tests/conformance/damaged_models.py $(SHARED) \
	    --hardy $(BUILD)/hardy $(ARGS),@echo "There is no $(SHARED)/models to damage.")

# Renews src/gpu/ptx from the kernel files.
ptx:
	@tools/packages ptx
	cmake -DSCRATCH=$(BUILD)/ptx -P cmake/ptx.cmake

# The PTX is current; and where a toolkit is installed, ptxas takes it and its headers agree with our prototypes.
test-ptx:
	@tools/packages ptx
	cmake -DSCRATCH=$(BUILD)/ptx -DCHECK=ON -P cmake/ptx.cmake
	tools/check-toolkit $(ARCHS)

# Every kernel under Oclgrind's checks of races and bounds, on SAMPLES uses of each operator.
test-oclgrind:
	@tools/packages build test opencl
	@$(call compile,$(BUILD),-DHARDY_TESTS=ON $(WITH_PYTHON))
	tools/check-kernels $(BUILD) $(or $(SAMPLES),24)

# On OpenCL: networks of their real widths, all the Chainer programs, and the original frameworks' cases if they are there.
test-opencl: export HARDY_TEST_GPU = opencl
test-opencl: export HARDY_TEST_FULL = 1
test-opencl: PYTHON = $$(tools/find-python)
test-opencl:
	@tools/packages build test opencl
	@$(call compile,$(BUILD),-DHARDY_TESTS=ON $(WITH_PYTHON))
	HARDY=$(abspath $(BUILD))/hardy $(PYTHON) -B -m pytest -q -p no:cacheprovider tests/cli/test_opencl.py
	HARDY=$(abspath $(BUILD))/hardy PYTHONPATH=$(abspath $(BUILD))/python \
	    $(PYTHON) -B -m pytest -q -p no:cacheprovider tests/python/test_gpu.py
	[ ! -d ../shared/cases ] || { \
	    $(PYTHON) ../shared/cases/run --hardy $(BUILD)/hardy --device opencl ../shared/cases/caffe ../shared/cases/sim && \
	    $(PYTHON) tests/conformance/gpu_cases.py $(BUILD)/hardy opencl ../shared/cases/caffe; }

# The tests of the GPU's kernels again: as PTX, through the CUDA host code and a double of the driver.
test-cuda:
	@tools/packages build test
	@$(call compile,$(BUILD),-DHARDY_TESTS=ON $(WITH_PYTHON))
	cd $(BUILD) && HARDY_TEST_GPU=cuda HARDY_CUDNN=0 LD_LIBRARY_PATH=$$PWD/tests/doubles/cuda \
	    ctest --parallel $(JOBS) --output-on-failure -R '^gpu\.'

# Programs that were built against the last release still work with this library.
test-abi: all
	@tools/packages test abi
	python3 tools/check_abi.py --library $(BUILD)/libhardy.so
	$$(tools/find-python) -B -m pytest -q -p no:cacheprovider tests/install/test_abi.py

abi-baseline: all
	@tools/packages abi
	python3 tools/check_abi.py --library $(BUILD)/libhardy.so --record

# The README's commands and every way to install, in new Debian systems. It needs root.
test-install:
	@tools/packages roots
	tests/install/fresh-root $(STAGES)

# $(call clojure,MORE OF THE CLASS PATH)
JNA ?= /usr/share/java/jna.jar
clojure = HARDY=$(BUILD)/hardy HARDY_LIBRARY=$(abspath $(BUILD))/libhardy.so clojure -cp clojure/src:$(JNA)$(1)

jar: all
	@tools/build-jar $(BUILD)

test-clojure: all
	@tools/packages clojure
	$(call clojure,:clojure/test) -m hardy.testing hardy.nippy-test \
	    $(addprefix cortex.,network-test execute-test experiment-test)

demo-clojure:
	@tools/packages build test clojure $(if $(wildcard $(FASHION)),,demo)
	@$(MAKE) all
	$(call clojure) examples/cortex/fashion.clj $(BUILD)/demo $(FASHION)
	cd $(BUILD)/demo && ../hardy run fashion.nippy --input pictures.csv --out outputs.npy
	$$(tools/find-python) -c 'import numpy as np; np.testing.assert_allclose(np.load("$(BUILD)/demo/outputs.npy"), \
	    np.loadtxt("$(BUILD)/demo/outputs.csv", delimiter=","), atol=1e-6); print("hardy run gives the same outputs")'

# Cortex's files beside Nippy itself, and after conversion in ONNX Runtime. ARGS may name more of them.
acceptance-cortex: all
	@tools/packages clojure nippy python
	$(call clojure,:clojure/test:/usr/share/java/nippy.jar) -m hardy.testing hardy.nippy-peer-test
	@tools/environment $(ENVIRONMENTS)/peers bench/requirements.txt
	$(ENVIRONMENTS)/peers/bin/python -B tests/conformance/cortex_onnx.py --hardy $(BUILD)/hardy $(ARGS)

test-full: test test-damaged test-clojure test-abi test-ptx test-cuda test-oclgrind test-opencl test-wheel test-conformance test-sanitized test-threads test-emulated

lint:
	@tools/packages build test lint
	@tools/environment $(ENVIRONMENTS)/lint tools/lint-requirements.txt
	@cmake -S . -B $(BUILD) --log-level=WARNING -DHARDY_TESTS=ON $(WITH_PYTHON) $(CMAKE_FLAGS) >/dev/null
	PATH="$(ENVIRONMENTS)/lint/bin:$$PATH" tools/lint $(BUILD) $(JOBS)

format:
	git ls-files -z '*.c' '*.h' | xargs -0 clang-format -i
	$(ENVIRONMENTS)/lint/bin/ruff format --quiet .

# Each runs one script of bench/ beside the peer frameworks. ARGS go to the script.
bench: SCRIPT = speed
bench-eager: SCRIPT = eager
bench-resources: SCRIPT = resources
acceptance: SCRIPT = agreement
bench bench-eager bench-resources acceptance:
	@tools/packages build python $(if $(filter agreement,$(SCRIPT)),demo)
	@$(call compile,$(BUILD),,hardy_cli bench_eager bench_peak)
	@tools/environment $(ENVIRONMENTS)/peers bench/requirements.txt
	$(ENVIRONMENTS)/peers/bin/python bench/$(SCRIPT).py --hardy $(BUILD)/hardy --cache $(ENVIRONMENTS)/models \
	    $(if $(filter speed,$(SCRIPT)),--chart $(BUILD)/speed.svg) $(ARGS)

acceptance-caffe: all
	@$(if $(CAFFE),,tools/install-caffe $(ENVIRONMENTS)/caffe)
	@tools/environment $(ENVIRONMENTS)/peers bench/requirements.txt
	$(ENVIRONMENTS)/peers/bin/python -B tests/conformance/caffe_layers.py --hardy $(BUILD)/hardy \
	    $(or $(CAFFE),$(ENVIRONMENTS)/caffe/bin/caffe) $(ARGS)

# Hardy beside BVLC Caffe. CAFFE names a program of your own.
bench-caffe:
	@tools/packages build
	@$(call compile,$(BUILD),,hardy_cli)
	@$(if $(CAFFE),,tools/install-caffe $(ENVIRONMENTS)/caffe)
	python3 bench/caffe.py --hardy $(BUILD)/hardy --caffe $(or $(CAFFE),$(ENVIRONMENTS)/caffe/bin/caffe) $(ARGS)

# Results and speed beside MXNet 1.9.1, which needs Python 3.11 or older. MXNET_MODELS is a folder of real models.
acceptance-mxnet: all
	@tools/environment $(ENVIRONMENTS)/mxnet bench/mxnet-requirements.txt
	$(ENVIRONMENTS)/mxnet/bin/python -B tests/conformance/mxnet_operators.py --hardy $(BUILD)/hardy $(ARGS)
	$(ENVIRONMENTS)/mxnet/bin/python -B tests/conformance/sniper_networks.py --hardy $(BUILD)/hardy
	$(if $(wildcard $(MXNET_MODELS)),$(ENVIRONMENTS)/mxnet/bin/python -B tests/conformance/mxnet_models.py \
	    --hardy $(BUILD)/hardy $(MXNET_MODELS),@echo "There is no $(MXNET_MODELS), so no real model is compared.")

bench-mxnet: all
	@tools/environment $(ENVIRONMENTS)/mxnet bench/mxnet-requirements.txt
	$(ENVIRONMENTS)/mxnet/bin/python -B bench/mxnet.py --hardy $(BUILD)/hardy $(MXNET_MODELS) $(ARGS)

# The same script under Chainer and under Hardy. Chainer needs Python 3.11 or older.
bench-chainer:
	@tools/packages build test python
	@$(call compile,$(BUILD),$(WITH_PYTHON),hardy_python)
	@tools/environment $(ENVIRONMENTS)/chainer-bench bench/chainer-requirements.txt
	PYTHONPATH=$(BUILD)/python $$(tools/find-python) bench/chainer.py --chainer $(ENVIRONMENTS)/chainer-bench/bin/python $(ARGS)

# Circuits beside Brian2's C++ standalone mode.
bench-sim:
	@tools/packages build test python c++
	@$(call compile,$(BUILD),$(WITH_PYTHON),hardy_python)
	@tools/environment $(ENVIRONMENTS)/brian bench/sim-requirements.txt
	PYTHONPATH=$(BUILD)/python $$(tools/find-python) bench/sim.py --brian $(ENVIRONMENTS)/brian/bin/python $(ARGS)

# Two ranks beside one, and what that predicts for more machines.
bench-ranks:
	@tools/packages build test
	@$(call compile,$(BUILD),,hardy_cli)
	$$(tools/find-python) -B bench/ranks.py --hardy $(BUILD)/hardy $(ARGS)

# Each reader on a file of the usual size, and on one ten times as large.
bench-loading: all
	@tools/packages test time
	$$(tools/find-python) -B bench/loading.py --hardy $(BUILD)/hardy $(ARGS)

# Renews what tests/python/test_programs.py expects, and the list of names, from Chainer itself.
expected-chainer:
	@tools/environment $(ENVIRONMENTS)/chainer-bench bench/chainer-requirements.txt
	@scratch=$$(mktemp -d) && cd tests/python/programs && for program in *.py; do \
	    $(ENVIRONMENTS)/chainer-bench/bin/python -B $$program $$scratch/$${program%.py}.npz || exit; \
	done && mkdir -p expected && mv $$scratch/*.npz expected && rm -r $$scratch
	$(ENVIRONMENTS)/chainer-bench/bin/python tools/chainer_coverage.py --list > tools/chainer_names.txt

clean:
	rm -rf $(BUILD) $(addprefix $(BUILD)-,fuzz sanitized threads avx512 neon wheel)

COMMA := ,
