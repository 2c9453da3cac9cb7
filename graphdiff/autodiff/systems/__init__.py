"""Systems of equations: networks with several outputs, whose derivatives are cheaper in forward mode."""
