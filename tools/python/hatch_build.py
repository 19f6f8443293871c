# SPDX-License-Identifier: MIT
"""Builds the extension module, with the C library inside it, and puts it into the package."""

import importlib.metadata
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

EXTENSION = "pinstage/_core.abi3.so"
CODECS = "pinstage/libpinstage-codecs.so"


def cuda_home() -> Path:
    for file in importlib.metadata.files("nvidia-cuda-runtime") or ():
        if file.parts[-2:] == ("include", "cuda.h"):
            return Path(file.locate()).parents[1]
    raise RuntimeError("the package nvidia-cuda-runtime has no include/cuda.h")


class LibraryHook(BuildHookInterface):  # type: ignore[misc, type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("an editable install would lack the library; leave out -e")
        checkout = Path(self.root).resolve().parents[1]
        self.scratch = tempfile.TemporaryDirectory()
        library = f"{self.scratch.name}/python/{EXTENSION}"
        settings = [f"BUILD={self.scratch.name}", f"CUDA_HOME={cuda_home()}"]
        settings.append(f"CFLAGS={os.environ.get('CFLAGS', '-O2')}")
        settings.append(f"PYTHON_INCLUDE={sysconfig.get_path('include')}")
        if subprocess.call(["make", f"-sj{os.cpu_count() or 1}", *settings, library], cwd=checkout):
            raise RuntimeError(
                "the C library did not build. On Debian it needs build-essential, liburing-dev, "
                "libnuma-dev, libjansson-dev, libxxhash-dev, libzstd-dev, liblz4-dev, "
                "libdeflate-dev, libblosc-dev, libisal-dev, liblzf-dev, libcurl4-openssl-dev, "
                "opencl-c-headers and python3-dev"
            )
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["force_include"][library] = EXTENSION
        build_data["force_include"][f"{self.scratch.name}/python/{CODECS}"] = CODECS
        build_data["force_include"][str(checkout / "LICENSE")] = "pinstage/LICENSE"
        build_data["tag"] = f"cp310-abi3-{platform}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
