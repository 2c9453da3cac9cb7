"""TensorFlow's V2 checkpoints: an index, data files, and a text file that names the latest of a folder."""
