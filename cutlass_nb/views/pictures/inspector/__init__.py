"""The layout inspector: `report.py` turns a filled-in form into a verdict, and `view.py` adds the pictures."""
