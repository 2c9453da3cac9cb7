"""What networks are made of: activations, convolutions, pools, normalisation and losses."""
