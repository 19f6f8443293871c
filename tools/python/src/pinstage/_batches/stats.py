# SPDX-License-Identifier: MIT
"""What a loader says about its speed."""

from typing import NamedTuple

# In the order of enum pinstage_limit.
LIMITS = ("unknown", "consumer", "disk", "cpu", "link")


class Stats(NamedTuple):
    """What has happened since loading began, or began again at another position."""

    batches: int
    bytes: int  # as they are in the files
    seconds: float  # until the latest batch was taken
    waited_seconds: float  # in which the loop had nothing to do but wait for a batch
    limit: str  # "consumer" if the loop hardly waited, or else what it waited for
