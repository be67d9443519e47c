"""`ctdist report`: a run's figures, as a page and as JSON."""
