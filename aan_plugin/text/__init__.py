"""Reading lines and corpora, subword models, vocabularies and scores. Nothing here imports torch or fairseq."""
