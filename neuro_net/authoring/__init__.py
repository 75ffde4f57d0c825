"""For writing networks: a project to start from, drawings, and the schema of the files."""
