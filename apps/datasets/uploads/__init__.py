"""Batches that are uploaded, and so have no dataflow."""
