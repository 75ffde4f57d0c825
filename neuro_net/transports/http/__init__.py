"""What every protocol on the HTTP port shares. A protocol is a function that gives a list of Endpoints."""
