"""What the system tests and benchmarks share."""
