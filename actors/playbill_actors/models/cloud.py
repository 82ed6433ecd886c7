"""A model on Bedrock, Vertex or Azure, which takes the cloud's sign-in when there is no key."""

import trio

from playbill_actors.clouds.catalog import CLOUDS
from playbill_actors.clouds.readiness import NO_REGION, check_private
from playbill_actors.clouds.routes import address_of, region_of, url_of
from playbill_actors.clouds.sign_in import Grant, SignIn, scope_of
from playbill_actors.clouds.signing import signed
from playbill_actors.models.http import HttpBackend
from playbill_events.errors import UsageError


class CloudBackend(HttpBackend):
    """Its vendor comes from `for_model`. A sign-in may supply the region or the project."""

    _grant: Grant | None = None
    """None while a key is used."""

    def _base_url(self) -> str:
        context, region = self._run_context, self._grant.region if self._grant else ""
        chosen = self._binding.base_url
        return address_of(self._vendor, chosen, context.environ, context.home, region)

    def _address(self) -> str:
        environ, project = self._run_context.environ, self._grant.project if self._grant else ""
        self._base = self._base or self._base_url()
        if not self._base:
            raise UsageError(NO_REGION)
        return url_of(self._vendor, self._name, self._base, environ, project)

    async def _find_key(self, stale: bool) -> str | None:
        if key := await super()._find_key(stale):
            self._grant = None
            return key
        check_private(self._base)
        context, wanted = self._run_context, (self._vendor.account, scope_of(self._vendor))
        if wanted not in context.sign_ins:
            context.sign_ins[wanted] = SignIn(self._vendor, context.environ, context.secrets)
        self._grant = await context.sign_ins[wanted].grant(self._grant if stale else None)
        return self._grant.secret

    async def _headers(self, key: str | None, body: tuple[bytes, ...]) -> dict[str, str]:
        assert key
        cloud, grant, claude = self._vendor.account, self._grant, self._vendor.dialect == "messages"
        headers = self._dialect.headers(None, None) | {"content-type": "application/json"}
        if cloud == "bedrock" and grant:
            if not (region := region_of(self._base, self._run_context.environ, grant.region)):
                raise UsageError(NO_REGION)
            request = str(self._url), headers | self._own_headers(), body, grant, region
            return await trio.to_thread.run_sync(signed, *request)
        # An Entra token, from a variable or a provider, is a JWT.
        if cloud == "azure" and not grant and not self._is_token(key):
            headers |= {"api-key": key} | ({"x-api-key": key} if claude else {})
        else:
            headers["authorization"] = f"Bearer {key}"
        if grant and grant.quota_project and not claude:
            headers["x-goog-user-project"] = grant.quota_project
        return headers | self._own_headers()

    def _is_token(self, key: str) -> bool:
        return self._variable.endswith("_TOKEN") or (key.startswith("eyJ") and key.count(".") == 2)

    def _key_advice(self, key: str | None) -> str:
        if self._grant is None:
            return super()._key_advice(key)
        cloud = CLOUDS[self._vendor.account]
        return (
            f"{self._origin} refused your {cloud.title} sign-in. Check that it may use this model, "
            f"or sign in again, as with `{cloud.sign_in}`."
        )
