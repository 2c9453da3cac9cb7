"""Row regions: a block takes a tile of rows through every step, so that a whole training step is one launch."""
