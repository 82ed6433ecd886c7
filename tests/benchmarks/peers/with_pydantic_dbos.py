"""Pydantic AI, with DBOS on SQLite and each tool as a step."""

from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from work import LIMIT, MODE, PROMPT, STORE, URL, read_file, shell

DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{STORE}", "log_level": "ERROR"})
agent = Agent(
    OpenAIChatModel("m", provider=OpenAIProvider(base_url=URL, api_key="dummy")),
    name="worker",
    tools=[DBOS.step()(read_file), DBOS.step()(shell)],
    capabilities=[DBOSDurability()],
)


@DBOS.workflow()
def work():
    return agent.run_sync(PROMPT, usage_limits=UsageLimits(request_limit=LIMIT)).output


DBOS.launch()
if MODE == "start":
    with SetWorkflowID("run"):
        work()
else:
    DBOS.retrieve_workflow("run").get_result()
DBOS.destroy()
