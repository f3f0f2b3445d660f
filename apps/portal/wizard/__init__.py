"""The steps that turn a draft into a dataflow."""
