"""Chooses a build of torch, and works out how to put it in place."""
