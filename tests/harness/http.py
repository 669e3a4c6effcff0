import http.client
import json
import ssl
from types import SimpleNamespace
from urllib.parse import urlsplit


def fetch(url, method="GET", body=None, headers=None, ca_file=None):
    """One request, with no proxy, no redirect and no header that was not asked for."""
    parts = urlsplit(url)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(
            parts.netloc, timeout=60, context=ssl.create_default_context(cafile=ca_file)
        )
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    target = f"{parts.path}?{parts.query}" if parts.query else parts.path
    try:
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        text = response.read().decode()
    finally:
        connection.close()
    return SimpleNamespace(
        status=response.status, headers=response.headers, text=text, json=lambda: json.loads(text)
    )
