"""What else fairseq loads: tasks, criterions, optimisers and mends to fairseq; it may import engine, formats,
inference, models, modules and text.
"""
