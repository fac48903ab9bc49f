"""All that the planner needs to know of a host, gathered before any decision is made."""
