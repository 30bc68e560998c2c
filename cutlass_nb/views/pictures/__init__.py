"""Turns objects into scenes. These modules need only NumPy, so they also run where Matplotlib and Jupyter do not."""
