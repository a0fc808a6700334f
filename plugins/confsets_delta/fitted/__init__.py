"""The fitted function, and what it derives for a functional that says what it is."""
