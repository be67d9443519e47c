"""The grammaticality classifier and its fast scoring path."""
