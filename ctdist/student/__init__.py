"""The student: a span parser that reads a sentence once."""
