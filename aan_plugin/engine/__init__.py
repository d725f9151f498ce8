"""Ids in, ids out: the search, the decoder step and the kernels; it imports no other package of ours."""
