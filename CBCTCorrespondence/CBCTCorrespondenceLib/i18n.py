"""Slicer's translation function, which slicer-core lacks."""

try:
    from slicer.i18n import tr as _
except ImportError:
    _ = str

__all__ = ["_"]
