"""What every other package may use: errors, limits, versions and text."""
