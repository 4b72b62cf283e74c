"""Runs the probes on machines where envdoctor is not installed.

The modules that `bundle.py` lists run there. They keep to the standard library of Python 3.7.
"""
