# SPDX-License-Identifier: MIT
"""The arrays of frameworks: making them, finding their memory, and waiting for their users."""
