"""What TensorFlow's file formats are made of: protocol buffers, tensors as messages, and checksummed records."""
