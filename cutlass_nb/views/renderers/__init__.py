"""Draws scenes: as Matplotlib figures, as Jupyter widgets, and as HTML pages."""
