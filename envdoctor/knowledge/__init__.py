"""Reads the knowledge base: compatibility tables and rules."""
