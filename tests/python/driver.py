# SPDX-License-Identifier: MIT
"""CUDA's driver or its stand-in, without a framework, for scripts in a process of their own."""

import ctypes as c
import sys
import types

_cuda, _libc = c.CDLL("libcuda.so.1"), c.CDLL(None)
_NON_BLOCKING = _PORTABLE = _GREEN_DEFAULT_STREAM = _MULTIPROCESSORS = 1
SIZE = 4096


def call(name, *arguments):
    result = getattr(_cuda, name)(*arguments)
    assert result == 0, f"{name} gave {result}"


def _make(name, *arguments):
    made = c.c_void_p()
    call(name, c.byref(made), *arguments)
    return made


def is_initialised():
    return _cuda.cuDeviceGetCount(c.byref(c.c_int())) == 0


def has_context(gpu):
    active = c.c_int()
    call("cuDevicePrimaryCtxGetState", gpu, c.byref(c.c_uint()), c.byref(active))
    return bool(active.value)


def use(gpu):
    call("cuInit", 0)
    call("cuCtxSetCurrent", _make("cuDevicePrimaryCtxRetain", gpu))


def new_stream():
    return _make("cuStreamCreate", _NON_BLOCKING)


def new_green_stream():
    """Gives the stream, and the context in which work is put on it."""
    whole, part = c.create_string_buffer(4096), c.create_string_buffer(4096)
    call("cuDeviceGetDevResource", 0, whole, _MULTIPROCESSORS)
    call("cuDevSmResourceSplitByCount", part, c.byref(c.c_uint(1)), whole, None, 0, 16)
    description = _make("cuDevResourceGenerateDesc", part, 1)
    green = _make("cuGreenCtxCreate", description, 0, _GREEN_DEFAULT_STREAM)
    stream = _make("cuGreenCtxStreamCreate", green, _NON_BLOCKING, 0)
    return stream, _make("cuCtxFromGreenCtx", green)


def delay(stream):
    """Whatever does not wait for the stream runs before the work that is queued next."""
    call("cuLaunchHostFunc", stream, _libc.usleep, c.c_void_p(100_000))


def hold(stream):
    """Stops a stream until the function that this gives is called."""
    semaphore = c.create_string_buffer(64)
    _libc.sem_init(semaphore, 0, 0)
    call("cuLaunchHostFunc", stream, _libc.sem_wait, semaphore)
    return lambda: _libc.sem_post(semaphore)


def pinned(value):
    address = _make("cuMemHostAlloc", c.c_size_t(SIZE), _PORTABLE)
    c.memset(address, value, SIZE)
    return (c.c_uint8 * SIZE).from_address(address.value)


class DeviceArray:
    def __init__(self, value, **interface):
        self.address, stream = _make("cuMemAlloc_v2", c.c_size_t(SIZE)), new_stream()
        self.fill(value, stream)
        call("cuStreamSynchronize", stream)
        layout = {"data": (self.address.value, False), "shape": (SIZE,), "typestr": "|u1"}
        self.__cuda_array_interface__ = {**layout, "version": 3, **interface}

    def fill(self, value, stream):
        call("cuMemsetD8Async", self.address, value, c.c_size_t(SIZE), stream)

    def copy_to(self, host, stream):
        call("cuMemcpyDtoHAsync_v2", _pointer(host), self.address, c.c_size_t(SIZE), stream)

    def copy_from(self, host, stream):
        call("cuMemcpyHtoDAsync_v2", self.address, _pointer(host), c.c_size_t(SIZE), stream)

    def values(self, stream):
        self.copy_to(host := pinned(0), stream)
        call("cuStreamSynchronize", stream)
        return set(host)


def _pointer(host):
    return c.c_void_p(c.addressof(c.c_uint8.from_buffer(host)))


def play_cupy(streams, current_gpu=0):
    """Stands in for a CuPy whose current streams are these, by GPU."""
    cuda = types.SimpleNamespace(
        get_current_stream=lambda gpu: types.SimpleNamespace(ptr=streams[gpu].value),
        runtime=types.SimpleNamespace(getDevice=lambda: current_gpu),
    )
    sys.modules["cupy"] = module = types.ModuleType("cupy")
    module.cuda = cuda
