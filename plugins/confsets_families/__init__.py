"""The links and distributions that both models build their families from."""
