"""Data Prep, the mapping language: text, to a syntax tree, to polars expressions."""
