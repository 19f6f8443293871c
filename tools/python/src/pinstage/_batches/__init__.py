# SPDX-License-Identifier: MIT
"""Loading a data set in batches."""
