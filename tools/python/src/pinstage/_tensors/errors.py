# SPDX-License-Identifier: MIT
"""The exception that safetensors' callers catch, and its forms that are built-in ones too."""


class SafetensorError(ValueError):
    """A tensor file is malformed, or lacks what was asked of it."""


class IncompleteFileError(SafetensorError, EOFError):
    pass


class HeaderTooLargeError(OSError, SafetensorError):
    """OSError comes first, because only its constructor sets errno."""


class MissingTensorError(SafetensorError, KeyError):
    pass


class SliceError(SafetensorError, IndexError):
    pass
