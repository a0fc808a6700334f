"""Label sets, and their scores under many candidates."""
