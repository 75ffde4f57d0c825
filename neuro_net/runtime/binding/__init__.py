"""From a `{ class, args }` in a file to a checked constructor call."""
