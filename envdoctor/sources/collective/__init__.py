"""Gathers the facts of bench-collective: it runs all-reduces over the machines, and decides what to try next."""
