"""`aan import`: a Hugging Face model becomes a model folder."""
