# SPDX-License-Identifier: MIT
"""PyTorch's distributed checkpoints. Importing any of these modules imports PyTorch."""
