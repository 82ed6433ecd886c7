"""The routes by which a browser trades the token for a key, and a person revokes one."""

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from playbill_hosts.web.guard import AccessPolicy, key_of
from playbill_hosts.web.responses import fields_of, json_response
from playbill_hosts.web.sign_ins import id_of
from playbill_projections.text import one_line


def sign_in_routes(policy: AccessPolicy, port: int) -> list[BaseRoute]:
    sign_ins = policy.sign_ins

    async def add(request: Request) -> Response:
        # A key that could make keys would outlive its own revocation.
        if not policy.has_token(request):
            raise HTTPException(401, "Only the token signs a browser in.")
        name = one_line((await fields_of(request, name=str)).get("name", ""), 60) or "A browser"
        return json_response({"key": await trio.to_thread.run_sync(sign_ins.add, name, port)}, 201)

    async def listed(request: Request) -> Response:
        own, found = id_of(key_of(request)), await trio.to_thread.run_sync(sign_ins.all)
        return json_response([each | {"own": each["id"] == own} for each in found])

    async def revoke(request: Request) -> Response:
        await trio.to_thread.run_sync(sign_ins.revoke, request.path_params["id"])
        return json_response({"ok": True})

    return [
        Route("/page/sign-ins", listed),
        Route("/page/sign-ins", add, methods=["POST"]),
        Route("/page/sign-ins/{id}/revoke", revoke, methods=["POST"]),
    ]
