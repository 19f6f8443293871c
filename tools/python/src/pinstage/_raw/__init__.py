# SPDX-License-Identifier: MIT
"""Reading and writing one array."""
