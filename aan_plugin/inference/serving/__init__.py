"""`aan serve`: model folders behind LibreTranslate's HTTP API."""
