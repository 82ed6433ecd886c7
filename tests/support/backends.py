"""Calls a back end as an agent would, without the rest of a run."""

from contextlib import asynccontextmanager

import trio
from attrs import evolve, fields_dict

from playbill_actors.config.home import Home
from playbill_actors.credentials.keys import RunKeys
from playbill_actors.models.choose import open_backend
from playbill_actors.models.protocol import CallContext, ModelError, ModelRequest
from playbill_actors.runtime.context import RunContext
from playbill_actors.secrets.known import Secrets
from playbill_actors.tools.protocol import ToolContext
from playbill_events.messages import ToolResult, ToolSpec, UserMessage
from playbill_events.settings import AgentSpec, Binding

READ = ToolSpec(
    "read_file", "Read.", {"type": "object", "properties": {"path": {"type": "string"}}}
)
PROTOCOLS = ["openai/gpt-5", "openai-responses/gpt-5", "anthropic/claude-sonnet-4-5"]


class Talk:
    def __init__(self, model, url, context, agent):
        self.model, self.context, self.streamed = model, context, []
        self.backend = open_backend(Binding(model, url), context, {})
        self.messages = [UserMessage("Go.")]
        unused = dict.fromkeys(fields_dict(CallContext))
        tools = ToolContext(context, None, None, agent, AgentSpec())
        self._context = CallContext(
            **unused | {"tools": tools, "stream": self._stream, "failed": 0}
        )

    def _stream(self, text, thinking):
        self.streamed.append((text, thinking))

    async def reply(self, **fields):
        """One model call. The reply, and a result for each of its calls, join the history."""
        request = ModelRequest(self.model, "Be brief.", (READ,), self.messages)
        reply = await self.backend.call(evolve(request, **fields), self._context)
        self.messages.append(evolve(reply.message, origin=self.model))
        self.messages += [ToolResult(c.id, c.name, f"of {c.id}") for c in reply.message.calls]
        return reply

    async def failure(self, **fields):
        try:
            reply = await self.reply(**fields)
        except ModelError as error:
            return error
        raise AssertionError(f"The call succeeded: {reply}")


@asynccontextmanager
async def talking(model, url, folder, *, environ=None, provider=None, agent="agent"):
    environ, secrets = environ or {}, Secrets()
    home = Home(folder, folder, str(folder / "store.db"))
    keys = RunKeys(provider, "task", environ, home, secrets)
    async with trio.open_nursery() as nursery:
        context = RunContext(None, secrets, None, home, environ, keys, None, nursery)
        yield Talk(model, url, context, agent)
        nursery.cancel_scope.cancel()
