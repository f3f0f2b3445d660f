"""Data Prep, the mapping language: text, to a syntax tree, to polars expressions."""

from forebay.engine.prep import functions as functions  # Fills the registry.
