"""Running notebooks and building the book. It knows notebooks and results, and no mathematics."""
