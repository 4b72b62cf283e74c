"""Many machines: how they differ, which are alike, and one summary of them all."""
