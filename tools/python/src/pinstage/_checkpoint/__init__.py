# SPDX-License-Identifier: MIT
"""Checkpoints of a whole training state, and what other saves in the background share with them."""
