"""What is kept on disk: fairseq checkpoints, model folders and shortlists."""
