# SPDX-License-Identifier: MIT
"""The extension module, with a stub for each subject of tools/python/native.

Devices, queues, streams, buffers, catalogues and loaders are opaque handles, which release the
library's object with their last reference. Constants have their names in C, less the prefix.
"""

from .arrays import *  # noqa: F403
from .chunks import *  # noqa: F403
from .descriptors import *  # noqa: F403
from .devices import *  # noqa: F403
from .dtypes import *  # noqa: F403
from .file_sets import *  # noqa: F403
from .jobs import *  # noqa: F403
from .loader import *  # noqa: F403
from .offload import *  # noqa: F403
from .patches import *  # noqa: F403
from .pool import *  # noqa: F403
from .probe import *  # noqa: F403
from .records import *  # noqa: F403
from .tensors import *  # noqa: F403
from .transfers import *  # noqa: F403
from .urls import *  # noqa: F403
from .zarr import *  # noqa: F403

VERSION: str
