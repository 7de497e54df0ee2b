"""How a tensor is stored: its dtype, layout and quantization."""
