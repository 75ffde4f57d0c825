"""Web search, through the public search engines that the ddgs package knows. It needs no key."""

from typing import Annotated, Literal

from pydantic import Field

from neuro_net.coded_tool import tool

try:
    from ddgs import DDGS
except ModuleNotFoundError:
    raise ImportError("web_search needs an extra: pip install 'neuro-net[search]'") from None


@tool
def web_search(
    query: str,
    max_results: Annotated[int, Field(ge=1, le=20, description="How many results to return.")] = 5,
    region: str = "us-en",
    safesearch: Literal["on", "moderate", "off"] = "moderate",
    backend: str = "auto",
) -> list[dict[str, str]]:
    """Search the web. Each result has a title, a URL and a snippet.

    Args:
        query: The words to search for.
    """
    found = DDGS().text(query, max_results=max_results, region=region, safesearch=safesearch, backend=backend)
    return [{"title": each["title"], "url": each["href"], "snippet": each["body"]} for each in found]
