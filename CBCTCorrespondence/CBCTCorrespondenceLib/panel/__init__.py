"""The widgets. Each section of the panel is a file here with a .ui file of its own, listed in `panel.SECTIONS`."""
