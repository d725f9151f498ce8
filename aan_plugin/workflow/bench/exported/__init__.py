"""A Transformer as two ONNX graphs and a beam search over them, for the peers that are runtimes and have no search.

Their usual road is Optimum, where transformers' `generate` copies the source for each beam, reorders the cache, and
keeps ended sentences in the batch. None of that is the runtime's fault, so none of it is done here.
"""
