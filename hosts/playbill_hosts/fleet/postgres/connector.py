"""Connects procrastinate through the store's kind of connection, which outlasts an outage.

With its own connector, a worker stops at the first heartbeat that fails.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psycopg
from procrastinate import exceptions
from procrastinate.connector import BaseAsyncConnector, BaseConnector, Notify
from psycopg.sql import SQL, Identifier
from psycopg.types.json import Jsonb

from playbill_events.store.postgres_connection import Address, Connection, LastingConnection


class Connector(BaseAsyncConnector):
    """What procrastinate sends its queries through."""

    def __init__(self, address: Address, patience: float) -> None:
        self._address, self._patience = address, patience
        self._connection = LastingConnection(address)

    def get_sync_connector(self) -> BaseConnector:
        return self

    def close(self) -> None:
        self._connection.close()

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        values = {name: _adapted(value) for name, value in arguments.items()}

        def execute(connection: Connection) -> list[dict[str, Any]]:
            try:
                cursor = connection.execute(query, values)
            except psycopg.errors.UniqueViolation as error:
                name = error.diag.constraint_name
                raise exceptions.UniqueViolation(constraint_name=name, queueing_lock="") from None
            except psycopg.errors.RaiseException:
                # Finishing or retrying a job that another worker has already seen to.
                return []
            return cursor.fetchall() if cursor.description else []

        return self._connection.use(execute, self._patience)

    def execute_query_one(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_all(query, **arguments)[0]

    def execute_query(self, query: str, **arguments: Any) -> None:
        self.execute_query_all(query, **arguments)

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self.execute_query_all, query, **arguments)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return await asyncio.to_thread(self.execute_query_one, query, **arguments)

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        await asyncio.to_thread(self.execute_query, query, **arguments)

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        conninfo = self._address.conninfo
        while True:
            with suppress(psycopg.Error):
                async with await psycopg.AsyncConnection.connect(conninfo, autocommit=True) as ear:
                    for channel in channels:
                        await ear.execute(SQL("LISTEN {}").format(Identifier(channel)))
                    async for notice in ear.notifies():
                        await on_notification(channel=notice.channel, payload=notice.payload)
            await asyncio.sleep(0.5)


def _adapted(value: object) -> object:
    if isinstance(value, dict):
        return Jsonb(value)
    if isinstance(value, list):
        return [_adapted(item) for item in value]
    if isinstance(value, tuple):
        return tuple(_adapted(item) for item in value)
    return value
