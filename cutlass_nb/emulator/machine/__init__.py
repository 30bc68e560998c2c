"""Runs decoded instructions: lanes, scheduling, memory and barriers.

The machine stops at what no GPU could go on from, such as a bad address. Everything else it announces to observers
(see `observer.py`), of which it knows only the base class.
"""
