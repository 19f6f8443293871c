# SPDX-License-Identifier: MIT
"""The structs and constants of the C headers, under their names there less the prefix."""

from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_int32,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

ENGINE_AUTO, ENGINE_URING, ENGINE_THREADS = range(3)
QUEUE_SPARE_CPUS = 2
ROUTE_AUTO, ROUTE_BUFFERED, ROUTE_DIRECT, ROUTE_MAPPED = range(4)
CONVERT_U8_TO_16, CONVERT_U8_TO_32, CONVERT_U8_TO_64 = 4, 5, 6
CONVERT_U16_TO_32, CONVERT_U16_TO_64, CONVERT_U32_TO_64 = 7, 8, 9
CONVERT_I8_TO_16, CONVERT_I8_TO_32, CONVERT_I8_TO_64 = 10, 11, 12
CONVERT_I16_TO_32, CONVERT_I16_TO_64, CONVERT_I32_TO_64 = 13, 14, 15
TENSORS_FORMAT_NPY = 2
TENSORS_IMMUTABLE = 1
TENSOR_FORTRAN_ORDER, TENSOR_OPAQUE = 2, 4
METADATA_JSON = 1
LOADER_SHUFFLE, LOADER_ENDLESS, LOADER_DROP_REMAINDER, LOADER_PAD_REMAINDER = 1, 2, 4, 8
LOADER_IMMUTABLE = 16
LOADER_STATE_BYTES = 128
REGION_PORTABLE = 4
PLACEMENT_BIND = 1

_NUMBERS = POINTER(c_uint64)
_TEXTS = POINTER(c_char_p)


def _of(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Sized(Structure):
    _fields_ = _of(c_uint64, "struct_size")

    def __init__(self, **fields: Any) -> None:
        super().__init__(sizeof(self), **fields)


class DeviceInfo(Sized):
    _fields_ = (
        _of(c_uint32, "backend")
        + _of(c_int32, "numa_node")
        + _of(c_uint64, "memory_bytes max_buffer_bytes")
        + _of(c_char * 32, "name")
        + _of(c_char * 256, "model")
        + _of(c_char * 32, "pci_address")
        + _of(c_uint64, "alignment")
    )


class QueueOptions(Sized):
    _fields_ = (
        _of(c_uint64, "flags max_pinned_bytes")
        + _of(c_uint32, "engine max_lanes processes reserved")
        + _of(c_void_p, "pool")
    )


class Box(Sized):
    _fields_ = _of(c_uint64, "width height depth") + _of(
        c_uint64, "source_x source_y source_z target_x target_y target_z"
    )


class Extent(Sized):
    _fields_ = (
        _of(c_void_p, "file buffer")
        + _of(c_uint64, "file_offset buffer_offset length rows planes")
        + _of(c_uint64, "file_row_stride file_plane_stride buffer_row_stride buffer_plane_stride")
        + _of(c_uint32, "conversion group")
        + _of(c_void_p, "file_shape box")
    )


class TransferOptions(Sized):
    _fields_ = (
        _of(c_uint64, "flags") + _of(c_uint32, "route reserved") + _of(c_void_p, "after pool")
    )


class TensorsOptions(Sized):
    _fields_ = _of(c_uint64, "flags")


class TensorsInfo(Sized):
    _fields_ = (
        _of(c_uint64, "format count bytes file_count")
        + _of(_TEXTS, "files")
        + _of(c_uint64, "metadata_count")
    )


class TensorInfo(Sized):
    _fields_ = (
        _of(c_char_p, "name dtype")
        + _of(c_uint64, "flags rank")
        + _of(_NUMBERS, "shape strides")
        + _of(c_uint64, "block_elements block_bytes bytes file offset")
    )


class MetadataInfo(Sized):
    _fields_ = (
        _of(c_uint64, "flags")
        + _of(c_char_p, "key")
        + _of(c_void_p, "value")
        + _of(c_uint64, "value_bytes")
    )


class Slice(Structure):
    _fields_ = _of(c_uint64, "start count step")


class TensorTarget(Sized):
    _fields_ = (
        _of(c_uint64, "index")
        + _of(POINTER(Slice), "slices")
        + _of(c_void_p, "buffer")
        + _of(c_uint64, "offset")
        + _of(_NUMBERS, "strides")
    )


class TensorSource(Sized):
    _fields_ = (
        _of(c_char_p, "name dtype")
        + _of(c_uint64, "rank")
        + _of(_NUMBERS, "shape")
        + _of(c_void_p, "buffer")
        + _of(c_uint64, "offset")
        + _of(_NUMBERS, "strides")
    )


class Field(Sized):
    _fields_ = (
        _of(c_uint64, "flags")
        + _of(_TEXTS, "paths")
        + _of(c_uint64, "path_count")
        + _of(_NUMBERS, "header_bytes")
        + _of(c_uint64, "record_bytes stride part_offset part_bytes")
        + _of(c_void_p, "table")
        + _of(c_uint64, "table_count")
        + _of(c_uint32, "conversion reserved")
    )


class LoaderOptions(Sized):
    _fields_ = (
        _of(c_uint64, "flags batch_size seed epoch")
        + _of(c_void_p, "order")
        + _of(c_uint64, "order_count")
        + _of(c_uint32, "rank world prefetch route")
    )


class LoaderInfo(Sized):
    _fields_ = (
        _of(c_uint64, "records batches epoch batches_left pinned_bytes fallbacks")
        + _of(c_uint64, "taken_batches taken_bytes buffered_bytes direct_bytes mapped_bytes")
        + _of(c_uint64, "elapsed_ns starved_ns cpu_ns disk_ns link_ns")
        + _of(c_uint32, "limit prefetch")
    )


class BatchInfo(Sized):
    _fields_ = _of(c_uint64, "epoch index count padding") + _of(c_void_p, "records")


class BatchFieldInfo(Sized):
    _fields_ = (
        _of(c_void_p, "buffer")
        + _of(c_uint64, "bytes")
        + _of(c_void_p, "host offsets offset_buffer")
    )


class RegionOptions(Sized):
    _fields_ = (
        _of(c_uint64, "flags")
        + _of(c_void_p, "device")
        + _of(c_char_p, "label")
        + _of(c_uint32, "pages placement node reserved")
    )


class PoolOptions(Sized):
    _fields_ = _of(c_uint64, "flags max_bytes reserve_bytes") + _of(
        POINTER(RegionOptions), "regions"
    )


class PoolInfo(Sized):
    _fields_ = (
        _of(c_char_p, "label")
        + _of(c_uint64, "max_bytes held_bytes pinned_bytes used_bytes pending_bytes")
        + _of(c_uint64, "slot_bytes peak_held_bytes peak_used_bytes regions")
        + _of(c_uint64, "gets misses waits fallbacks")
    )
