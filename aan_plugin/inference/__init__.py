"""From a model folder and text to translations: `Translator`, `aan translate` and the server."""
