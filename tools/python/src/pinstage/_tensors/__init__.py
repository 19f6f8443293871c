# SPDX-License-Identifier: MIT
"""Loading and saving files of named tensors."""
