import socket

import pytest

from neuro_net import Client, ConfigError, TurnError


def port_of(server):
    return int(server.grpc_address.rpartition(":")[2])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_a_used_port_is_an_error_and_the_first_server_goes_on(server, client, start, host):
    with pytest.raises(ConfigError, match=f"{host}:{port_of(server)}: Address already in use"):
        await start(host=host, grpc_port=port_of(server))
    assert len(await client.list()) == 1


@pytest.fixture
def ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("IPv6 is turned off")


@pytest.mark.usefixtures("ipv6")
async def test_a_name_needs_the_port_on_all_its_addresses(start, monkeypatch):
    resolve = socket.getaddrinfo

    def both(host, *args, **kwargs):
        ips = ["::1", "127.0.0.1"] if host == "localhost" else [host]
        return [found for ip in ips for found in resolve(ip, *args, **kwargs)]

    monkeypatch.setattr(socket, "getaddrinfo", both)
    for taken in ("127.0.0.1", "::1"):
        with pytest.raises(ConfigError, match="in use"):
            await start(host="localhost", grpc_port=port_of(await start(host=taken)))
    port = port_of(await start(host="localhost"))
    for address in (f"127.0.0.1:{port}", f"[::1]:{port}"):
        async with Client(address) as client:
            assert len(await client.list()) == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "0"])
async def test_any_host_but_loopback_needs_auth(start, host):
    with pytest.raises(ConfigError, match="--auth"):
        await start(host=host)


async def test_an_empty_host_is_refused(start):
    with pytest.raises(ConfigError, match="--host"):
        await start(host="")


async def test_tls(start, certificate):
    cert, key = certificate("ours")
    server = await start(host="localhost", tls_cert=cert, tls_key=key)
    async with Client(server.grpc_address, tls=cert) as client:
        assert (await client.chat("main", "Hi")).text
    for address, tls, message in [
        (server.grpc_address, False, "needs TLS"),
        (server.grpc_address, True, "not trusted"),
        (server.grpc_address, certificate("theirs")[0], "not trusted"),
        (f"127.0.0.1:{port_of(server)}", cert, "for another host"),
        ((await start()).grpc_address, cert, "does not use TLS"),
    ]:
        async with Client(address, tls=tls) as client:
            with pytest.raises(TurnError, match=message):
                await client.list()


async def test_bad_tls_files_are_explained(start, certificate):
    cert, key = certificate("ours")
    for tls_cert, tls_key, message in [
        (cert, None, "needs both"),
        (None, key, "needs both"),
        (cert, f"{key}.gone", r"ours\.key\.gone: No such file"),
        (key, cert, "must be a PEM certificate"),
        (cert, certificate("theirs")[1], "its own PEM private key"),
    ]:
        with pytest.raises(ConfigError, match=message):
            await start(tls_cert=tls_cert, tls_key=tls_key)
    for ca, message in [(key, "no PEM certificate"), (f"{cert}.gone", "No such file")]:
        with pytest.raises(ConfigError, match=message):
            Client(tls=ca)
