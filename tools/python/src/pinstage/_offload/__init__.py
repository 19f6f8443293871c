# SPDX-License-Identifier: MIT
"""Running a PyTorch module whose weights do not fit its device."""
