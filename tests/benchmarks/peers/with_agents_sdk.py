"""The OpenAI Agents SDK, with SQLiteSession."""

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from work import LIMIT, MODE, PROMPT, STORE, URL, read_file, shell

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=URL, api_key="dummy"))
agent = Agent("worker", model=model, tools=[function_tool(read_file), function_tool(shell)])
session = SQLiteSession("run", STORE)
Runner.run_sync(agent, PROMPT if MODE == "start" else "Go on.", session=session, max_turns=LIMIT)
session.close()
