from neuro_net.service import Service
from neuro_net.transports.http.endpoint import Endpoint


def endpoints(service: Service) -> list[Endpoint]:
    return []
