"""What `aan bench` measures, and how. `decoding` is the harness, and `systems` has an adapter for each system."""
