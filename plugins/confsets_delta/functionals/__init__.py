"""The built-in functionals."""
