"""A seeded stand-in for an engine. It feeds the demo, the tests and the benchmarks."""
