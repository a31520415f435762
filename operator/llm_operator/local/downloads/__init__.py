"""Programs and environments, downloaded once into the user's cache."""
