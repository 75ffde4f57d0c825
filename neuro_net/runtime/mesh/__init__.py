"""Networks on the mesh as tools. A transport carries the calls; `contract` is all that it needs to know."""
