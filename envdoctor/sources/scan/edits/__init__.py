"""The changes to a file that remove a mistake. There is a module for each module of checks."""
