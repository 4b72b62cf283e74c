"""Reads what envdoctor itself wrote: tickets, summaries and the output of a bundle."""
