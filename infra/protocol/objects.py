"""Kubernetes objects, as the plain JSON that the API sends."""

from typing import Any

Object = dict[str, Any]
