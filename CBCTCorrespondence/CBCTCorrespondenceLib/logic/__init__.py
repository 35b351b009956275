"""MRML nodes to plain values and back. Long operations are generators: see `steps`."""
