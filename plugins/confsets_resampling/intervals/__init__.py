"""Searches that project the region on a combination of the parameters."""
