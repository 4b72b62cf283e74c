"""Turns what people paste into facts."""
