"""Reads PTX text into typed instructions, with their operands, control flow and source lines. It runs nothing."""
