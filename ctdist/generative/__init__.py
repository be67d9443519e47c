"""RNNG and URNNG: a generator of sentences with their trees, and a network that infers the trees."""
