"""What exporters and runtimes return (`forms`), and which of those a model's outputs are (`matching`)."""
