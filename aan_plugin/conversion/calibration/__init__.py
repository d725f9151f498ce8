"""`--calibrate`: what a fast search learns from a sample of text: a selector, and the decoder in fewer bits."""
