"""Making tensors, and moving, picking and regrouping their elements."""
