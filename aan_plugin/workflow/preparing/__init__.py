"""From parallel text to a fairseq data folder: all of `aan prepare`."""
