"""The loop structure of generated code."""
