"""What `aan bench` measures, and how."""
