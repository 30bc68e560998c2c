"""Text to objects and back. Each notation has a file here, and `reading.py` lists them."""
