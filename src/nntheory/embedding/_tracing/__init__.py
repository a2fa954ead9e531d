"""Find every tensor that reads or writes a layer's units, by watching the model run."""
