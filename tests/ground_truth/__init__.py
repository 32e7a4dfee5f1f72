"""Runs generated suites with real runners, and checks what onpar reads against the truth."""
