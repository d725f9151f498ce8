"""Reading text, tokenisers, languages and scores, and the pipeline that protects, checks and repairs; it imports no
other package of ours.
"""
