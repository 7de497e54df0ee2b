"""What a candidate loses against a reference: objects, their drift, and the tensors at fault."""
