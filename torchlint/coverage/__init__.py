"""Where sight ends: the loops of a trace, and what was lost in each."""
