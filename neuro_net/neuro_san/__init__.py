"""What exists only so that neuro-san's projects and clients work unchanged."""
