# SPDX-License-Identifier: MIT
"""Running the command, and making what it loads."""

import json
import os
import random
import signal
import subprocess
import time

import numpy as np
import safetensors.numpy

MIB = 1 << 20
PATIENCE = 100  # Seconds after which a command counts as hanging.


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def start(*arguments):
    command = [os.environ["PINSTAGE_TEST_COMMAND"], *map(str, arguments)]
    if arguments[0] != "inspect":
        command += ["--device", os.environ.get("PINSTAGE_TEST_DEVICE", "host")]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(process):
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    return process.returncode, output, errors.decode()


def run(*arguments):
    status, output, errors = finish(start(*arguments))
    assert status == 0, errors
    return output


def report(*arguments):
    return json.loads(run(*arguments, "--json"))


def fetch(url, *options):
    return run("load", url, "--out", "-", *options)


def fetch_in_steps(url):
    """Makes many requests, few at a time. A load asks a distant server for everything at once."""
    options = ("--record", "128KiB", "--batch", 1, "--prefetch", 2, "--threads", 1)
    return run("batches", url, *options, "--out", "-")


def fetch_tensors(url, *options):
    return safetensors.numpy.load(run("load", url, "--tensors", "--save", "-", *options))


def refusal(*arguments):
    """The one line with which the command fails."""
    status, output, errors = finish(start(*arguments))
    assert (status, output, errors.count("\n")) == (1, b"", 1), errors
    return errors


def interrupt_when_stalled(origin, *arguments):
    """The timeout is longer than the test's patience, so only Ctrl-C can end the command."""
    os.environ["PINSTAGE_URL_TIMEOUT_MS"] = str(10 * PATIENCE * 1000)
    process = start(*arguments)
    assert origin.stalled.wait(PATIENCE)
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == -signal.SIGINT


def stall(request, reply):
    reply.cut_at, reply.ending = -1, "stall"


def delay(request, reply):
    """Makes a server count as distant."""
    time.sleep(0.005)


def make_tensors(count=6, rows=64, seed=0):
    generator = np.random.default_rng(seed)
    return {
        f"t{i}": generator.integers(0, 1 << 30, (rows, 250 + i), np.int32) for i in range(count)
    }


def shard(tensors, count=3, name="model-{:05}-of-{:05}.safetensors"):
    """The files of a model with an index."""
    places = {key: name.format(i % count + 1, count) for i, key in enumerate(tensors)}
    files = {
        file: safetensors.numpy.save({k: tensors[k] for k in tensors if places[k] == file})
        for file in places.values()
    }
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}


def same_tensors(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(actual[name], values, strict=True)
