"""Speed, error rate and endurance. docs/benchmarks.md has the method and the figures."""
