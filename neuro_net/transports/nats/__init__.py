"""The mesh over NATS. Import it only to use it, since it needs an extra."""

from importlib.util import find_spec

from neuro_net.errors import ConfigError

if not find_spec("nats"):
    raise ConfigError("NATS needs an extra: pip install 'neuro-net[nats]'")
