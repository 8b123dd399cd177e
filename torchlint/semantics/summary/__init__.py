"""The walk for a summary: that for shapes, with every parameter by itself and a tape of the operations."""
