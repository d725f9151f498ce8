"""What fairseq loads besides the models: tasks, criterions, optimisers, and mends to fairseq itself."""
