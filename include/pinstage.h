/* SPDX-License-Identifier: MIT */
/*
 * pinstage moves bytes between files and GPU memory. See pinstage(7).
 *
 * Native handles are in <pinstage/cuda.h> and <pinstage/opencl.h>.
 */
#ifndef PINSTAGE_H
#define PINSTAGE_H

#include <pinstage/batch.h>
#include <pinstage/buffer.h>
#include <pinstage/chunks.h>
#include <pinstage/common.h>
#include <pinstage/device.h>
#include <pinstage/dtype.h>
#include <pinstage/file.h>
#include <pinstage/file_set.h>
#include <pinstage/format.h>
#include <pinstage/grid.h>
#include <pinstage/image.h>
#include <pinstage/loader.h>
#include <pinstage/memory.h>
#include <pinstage/offload.h>
#include <pinstage/pack.h>
#include <pinstage/patches.h>
#include <pinstage/pool.h>
#include <pinstage/queue.h>
#include <pinstage/records.h>
#include <pinstage/region.h>
#include <pinstage/shape.h>
#include <pinstage/shards.h>
#include <pinstage/stream.h>
#include <pinstage/system.h>
#include <pinstage/tensors.h>
#include <pinstage/texture.h>
#include <pinstage/transfer.h>
#include <pinstage/url.h>
#include <pinstage/zarr.h>

#endif
