# SPDX-License-Identifier: MIT
"""Arrays that stay in their files: their boxes, their rows, and random patches of them."""
