"""What the gateway reads of each route's wire format."""
