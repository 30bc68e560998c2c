"""Parses layouts from text and writes them as text. Each notation has a module, and `reading.py` lists them."""
