"""Reading, tokenising, sharding and corrupting text."""
