"""neuro-san's HTTP protocol, `/api/v1`, which its clients and its servers speak."""
