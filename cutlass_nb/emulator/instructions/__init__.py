"""What each PTX instruction does: a table of small decoders, one family to a module. `form.py` explains them."""
