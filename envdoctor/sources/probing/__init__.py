"""Starts the probes and turns what they say into facts.

The modules that `sources/remote/bundle.py` lists also run on other machines, with the standard library of Python 3.7.
"""
