"""Voxel-level refinement: patches say how they want to move, and a smooth field reconciles them."""
