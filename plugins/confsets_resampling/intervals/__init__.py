"""Searches that project the joint region on a function of the parameters."""
