"""Who is asking, and what differs for their tenant."""
