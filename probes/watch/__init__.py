"""The watcher of `envdoctor run`, which lives inside the user's program. It counts and times, and judges nothing.

It never imports torch or starts CUDA, never waits for the GPU, and lets no error of its own reach the program. It
replaces no function that is written in C, since programs pickle, compare and compile those. Only `gauges` runs outside
the program, as a probe.
"""
