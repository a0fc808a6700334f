"""Maximum likelihood, its penalised form, and separation."""
