"""The servers that benchmarks/service.py measures poolhouse against."""
