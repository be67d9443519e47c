"""`ctdist run`: every stage of a recipe, and the score after each."""
