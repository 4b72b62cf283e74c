"""The changes to a file that remove a mistake.

Each function gives patches only where it has shown that they are safe, and otherwise none.
"""
