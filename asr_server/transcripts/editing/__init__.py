"""Put the user's own words in place of the model's, and keep the times."""
