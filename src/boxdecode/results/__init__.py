"""What a frame gives back, and its other forms."""
