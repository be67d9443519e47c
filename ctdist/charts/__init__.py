"""Dynamic programs over span scores."""
