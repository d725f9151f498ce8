"""What setup.py needs to build the package. None of it is installed, but for the import hook in fallback/."""
