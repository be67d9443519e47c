"""From constituency tests to trees."""
