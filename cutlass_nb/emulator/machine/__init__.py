"""Runs decoded instructions: lanes, scheduling, memory and barriers.

The machine itself stops only at what no GPU could go on from, such as a bad address. It reports accesses and
synchronisation to observers (see `observer.py`), which hold the checks and counts.
"""
