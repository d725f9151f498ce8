"""`aan convert`: puts a mixer in place of a trained Transformer's decoder self-attention."""
