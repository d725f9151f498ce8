"""From a model folder and text to translations: `Translator`, `aan translate` and the server; it may import engine,
formats and text.
"""
