# SPDX-License-Identifier: MIT
#
# What the tests of URLs serve, and serve it with. It is kept beside the virtual environment.

URL_DEPS = $(dir $(VENV))url-deps

.PHONY: url-deps

url-deps: | $(filter python-deps,$(MAKECMDGOALS))
	tools/packaging/install-deps nginx-light openssl curl
	test -x $(URL_DEPS)/seaweedfs/bin/weed || \
		micromamba create --quiet --yes --prefix $(abspath $(URL_DEPS))/seaweedfs \
		--channel conda-forge seaweedfs
	$(VENV)/bin/python -c 'import huggingface_hub as hub; hub.snapshot_download( \
		"timm/resnet18.a1_in1k", local_dir="$(URL_DEPS)/model", \
		allow_patterns=["config.json", "model.safetensors"])'
