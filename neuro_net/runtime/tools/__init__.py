"""The things that a model can call: agents, coded tools and other networks."""
