"""A simulated engine that goes wrong, watched through the real pipeline."""
