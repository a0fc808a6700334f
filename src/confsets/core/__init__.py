"""The hooks, and the contracts that all methods share."""
