"""Fixes for the GPU packages other than torch. They change the package at fault, and keep the rest working."""
