"""Tests in a real browser. They share one Chromium and one `forebay up --demo`."""
