"""The data path. It takes plain values and never imports Django."""
