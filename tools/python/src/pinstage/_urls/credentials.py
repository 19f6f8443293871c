# SPDX-License-Identifier: MIT
"""Credentials for S3 from botocore: profiles, single sign-on, roles and the like."""

import atexit
import functools
import importlib
import os
from typing import Any

from .. import _core as core

# botocore renews credentials at least ten minutes before they expire.
_VALID_NS = 60 * 10**9


@functools.lru_cache(maxsize=4)
def _session_for(environment: frozenset[tuple[str, str]], process: int) -> Any:
    """A session keeps what it has found, and its connections must not cross a fork."""
    try:
        return importlib.import_module("botocore.session").Session()
    except ImportError:
        return None


def _ask_botocore() -> tuple[str, str, str, str, str]:
    environment = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
    session = _session_for(environment, os.getpid())
    if session is None:
        return "", "", "", "", ""
    found = session.get_credentials()
    key, secret, token = found.get_frozen_credentials()[:3] if found else ("", "", "")
    profile = session.get_scoped_config()
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    endpoint = services.get("s3", {}).get("endpoint_url") or profile.get("endpoint_url")
    return key, secret, token or "", session.get_config_variable("region") or "", endpoint or ""


def _provide(bucket: str) -> "core.Credentials":
    try:
        return *_ask_botocore(), _VALID_NS, ""
    except Exception as error:
        return "", "", "", "", "", 0, f"botocore raised {type(error).__name__}: {error}"


def install() -> None:
    """The library's threads must not call an interpreter that is shutting down."""
    core.set_credentials(_provide)
    atexit.register(core.set_credentials, None)
