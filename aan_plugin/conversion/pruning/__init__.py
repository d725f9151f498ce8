"""`aan convert --keep`: removes heads and FFN neurons, and refits what is left. Start at prune.py."""
