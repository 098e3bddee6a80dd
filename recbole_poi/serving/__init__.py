"""Recommending from a run folder."""
