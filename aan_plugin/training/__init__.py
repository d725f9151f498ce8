"""Criterions and training speed. Importing this package registers them with fairseq."""
