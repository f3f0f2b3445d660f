"""Sources of data, one file each. They take plain values and never import Django."""
