"""Removes what is private from the facts, and leaves what a diagnosis needs."""
