"""Superimposing two scans of one patient, and measuring what changed between them.

`result` and what it imports need no numba, so that Slicer can hold and save what the worker measured.
"""
