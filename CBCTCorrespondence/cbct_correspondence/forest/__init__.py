"""Clustering forests: one representation and traversal, and several ways to grow."""

from .model import Forest

__all__ = ["Forest"]
