"""Every type that appears in the JSON."""
