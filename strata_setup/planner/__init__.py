"""Every decision: cards, library order, tables, variables and findings. Nothing here writes."""
