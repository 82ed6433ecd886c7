"""LangGraph, with SqliteSaver, its delta channel, and a commit before each step."""

from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from work import LIMIT, MODE, PROMPT, STORE, URL, read_file, shell


class State(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer, snapshot_frequency=LIMIT)]


model = ChatOpenAI(model="m", base_url=URL, api_key="dummy").bind_tools([read_file, shell])
graph = StateGraph(State)
graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_node("tools", ToolNode([read_file, shell]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
with SqliteSaver.from_conn_string(STORE) as saver:
    graph.compile(checkpointer=saver).invoke(
        {"messages": [("user", PROMPT)]} if MODE == "start" else None,
        {"configurable": {"thread_id": "run"}, "recursion_limit": LIMIT},
        durability="sync",
    )
