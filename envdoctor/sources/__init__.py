"""The ways to get facts. None of them judges what it finds."""
