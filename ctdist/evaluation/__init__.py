"""Scoring trees against a treebank."""
