"""The built-in toolbox entries. They use only what any project's tools can use."""
