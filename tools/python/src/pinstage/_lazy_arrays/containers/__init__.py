# SPDX-License-Identifier: MIT
"""Formats whose own libraries say where an array's bytes are. Each is imported only when used."""
