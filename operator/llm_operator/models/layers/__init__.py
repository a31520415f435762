"""The weights and the cache of each kind of layer, from config.json."""
