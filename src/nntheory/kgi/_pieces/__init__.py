"""Training a piecewise-linear network of one input at a cost that follows its knots."""
