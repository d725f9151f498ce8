"""Compares our engine with CTranslate2 and transformers on a Hugging Face model, with text in and text out."""
