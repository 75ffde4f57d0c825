import asyncio
import gzip
import socket
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp import web

from neuro_net.toolbox.fetch_page import CUT, FetchPage
from neuro_net.toolbox.html_text import text_of_html

PAGE = """<title>Café</title><meta charset="windows-1252"><style>p {}</style><script>let a = "<p>"</script>
<h1>Menu</h1><p>Tea   &amp; <b>cake</b>
 €3</p><![odd]><table><tr><th>a<td>b</table><pre> x
  y</pre>R&D"""


@pytest.fixture
async def unplugged(monkeypatch):
    """Names resolve as the test says, and a connection is only noted: nothing is sent."""
    world = SimpleNamespace(addresses=[], connections=[])

    async def resolve(self, host, port, family):
        families = {each: socket.AF_INET6 if ":" in each else socket.AF_INET for each in world.addresses}
        common = {"hostname": host, "port": port, "proto": 0, "flags": 0}
        return [{"host": each, "family": family, **common} for each, family in families.items()]

    async def connect(sock, address):
        world.connections.append(address[0])
        raise OSError("unplugged")

    monkeypatch.setattr(aiohttp.DefaultResolver, "resolve", resolve)
    monkeypatch.setattr(asyncio.get_running_loop(), "sock_connect", connect)
    return world


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.9.9", "192.168.7.7", "169.254.7.7", "100.64.7.7"),
        *("224.0.7.7", "::1", "::", "fe80::7", "fd12::7", "fec0::7", "ff02::7"),
        *("::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"),
    ],
)
async def test_private_addresses_are_refused_before_connecting(unplugged, address):
    unplugged.addresses = [address]
    for host in ("pages.test", f"[{address}]" if ":" in address else address):
        with pytest.raises(ConnectionError, match="is private"):
            await FetchPage().ainvoke({"url": f"http://{host}/"})
    assert unplugged.connections == []


@pytest.mark.parametrize(
    "host", ["2130706433", "127.1", "0x7f.0.0.1", "0177.0.0.1", "①②⑦.0.0.1", "localhost."]
)
async def test_odd_spellings_are_refused(unplugged, host):
    unplugged.addresses = ["127.0.0.1"]
    with pytest.raises((ConnectionError, ValueError)):
        await FetchPage().ainvoke({"url": f"http://{host}/"})
    assert unplugged.connections == []


async def test_of_a_names_addresses_only_the_permitted_are_tried(unplugged):
    unplugged.addresses = ["10.1.2.3", "192.0.2.7"]
    with pytest.raises(ConnectionError, match="unplugged"):
        await FetchPage(allow_private=["192.0.2.0/24"]).ainvoke({"url": "http://pages.test/"})
    assert set(unplugged.connections) == {"192.0.2.7"}


async def test_a_redirect_is_judged_too(site, monkeypatch):
    asked = []

    async def redirect(request):
        asked.append(request.path)
        raise web.HTTPFound(request.url.with_host("127.0.0.2"))

    url = await site(redirect)
    loop = asyncio.get_running_loop()
    connect = loop.sock_connect

    async def connect_to_the_site_alone(sock, address):
        assert address[0] == "127.0.0.1"
        await connect(sock, address)

    monkeypatch.setattr(loop, "sock_connect", connect_to_the_site_alone)
    with pytest.raises(ConnectionError, match=r"127\.0\.0\.2: its address is private"):
        await FetchPage(allow_private=["127.0.0.1"]).ainvoke({"url": url})
    assert asked == ["/"]


async def pages(request):
    match request.path.split("/")[1:]:
        case ["page"]:
            return web.Response(body=PAGE.encode("cp1252"), content_type="text/html")
        case ["hops", left]:
            raise web.HTTPFound(f"/hops/{int(left) - 1}" if left != "1" else "/data")
        case ["data"]:
            return web.json_response({"a": "<b>"})
        case ["packed"]:
            body = gzip.compress(b"a" * 30_000_000, 1)
            return web.Response(body=body, content_type="text/plain", headers={"Content-Encoding": "gzip"})
        case ["image"]:
            return web.Response(body=b"x", content_type="image/png")
        case ["slow"]:
            await asyncio.Event().wait()
    raise web.HTTPNotFound


async def test_the_model_cannot_allow_private_addresses(entry, endpoint, site):
    fetch = await entry("fetch_page")
    assert "is private" in await fetch(url=await site(pages) + "/page", allow_private=True)
    assert list(endpoint.requests[0].schemas["it"]["properties"]) == ["url"]


async def test_pages_and_their_bounds(entry, site):
    fetch, url = await entry("fetch_page", allow_private=["127.0.0.0/8"], max_bytes=1000), await site(pages)
    assert await fetch(url=f"{url}/page") == "Café\nMenu\nTea & cake €3\na | b\n x\n  y\nR&D"
    assert await fetch(url=f"{url}/hops/5") == '{"a": "<b>"}'
    assert "redirects more than 5 times" in await fetch(url=f"{url}/hops/6")
    assert await fetch(url=f"{url}/packed") == "a" * 1000 + CUT
    assert "image/png, not text" in await fetch(url=f"{url}/image")
    assert "HTTP 404" in await fetch(url=f"{url}/gone")
    assert "must begin with http" in await fetch(url="file:///page.html")


async def test_a_slow_page_is_given_up(entry, site):
    fetch = await entry("fetch_page", allow_private=True, timeout_seconds=0.1)
    assert "took more than 0.1 s" in await fetch(url=await site(pages) + "/slow")


@pytest.mark.parametrize("piece", ["<a ", "<!--", "<div>", "<![", "</", "<a b='"])
def test_broken_markup_keeps_the_text_before_it(piece):
    assert text_of_html("<p>kept</p>" + piece * 20_000).startswith("kept")
