# SPDX-License-Identifier: MIT
"""What patch() and the modules of pinstage.integrations are built from."""
