"""What runs only in a checkout, from its root. None of it is installed."""
