"""Runs a command with the watcher of probes/watch inside it, and turns what that records into facts."""
