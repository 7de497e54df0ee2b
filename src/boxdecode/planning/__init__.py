"""`check_inference` and its parts: all that is checked and prepared before the first frame."""
