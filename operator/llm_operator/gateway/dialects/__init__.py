"""All that the gateway knows of wire formats. To serve a route, add its `Dialect` and list it in registry.py."""
