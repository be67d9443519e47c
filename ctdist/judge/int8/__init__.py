"""Scoring in int8 on a processor. Each token has its own scale, so no score depends on its batch."""
