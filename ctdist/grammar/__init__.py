"""Parsing with an explicit grammar: written rules, or a PCFG estimated from trees."""
