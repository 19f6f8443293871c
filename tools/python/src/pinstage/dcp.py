# SPDX-License-Identifier: MIT
"""A writer, a reader and a stager for torch.distributed.checkpoint. See pinstage-dcp(7)."""

from ._dcp.reader import Reader
from ._dcp.stager import Stager
from ._dcp.writer import Writer

__all__ = ["Reader", "Stager", "Writer"]
