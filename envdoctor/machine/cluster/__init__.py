"""What follows from the facts of the machines of one bench-collective, taken together.

The source asks these modules what to try next, and the rules ask them what it showed.
"""
