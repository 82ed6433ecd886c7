"""The page's own files. Their addresses hold a digest of them all, so a browser keeps them."""

from hashlib import sha256
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Route

STATIC = Path(__file__).parent / "static"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FOR_GOOD = {"Cache-Control": "max-age=31536000, immutable"}


def asset_routes() -> list[BaseRoute]:
    files = {path.name: path.read_bytes() for path in sorted(STATIC.glob("*.*"))}
    version = sha256(b"".join(files.values())).hexdigest()[:12]
    # Each module is named here, or a browser would find them one level of imports at a time.
    modules = (name for name in files if name.endswith(".js"))
    links = "".join(f'<link rel="modulepreload" href="static/{name}">' for name in modules)
    page = files["index.html"].decode().replace("</head>", f"{links}</head>")
    page = page.replace('"static/', f'"static/{version}/')

    async def index(request: Request) -> Response:
        return HTMLResponse(page)

    async def asset(request: Request) -> Response:
        name, asked = request.path_params["name"], request.path_params.get("version")
        if name not in files:
            raise HTTPException(404)
        kind = _TYPES.get(Path(name).suffix, "text/plain")
        return Response(files[name], 200, _FOR_GOOD if asked == version else None, kind)

    return [
        Route("/", index),
        Route("/static/{name}", asset),
        Route("/static/{version}/{name}", asset),
    ]
