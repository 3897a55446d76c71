"""A FastAPI service that emits an event: `uvicorn service:app`.

Needs `fastapi` and `uvicorn`, and HOOKLANE_SERVER and HOOKLANE_TOKEN.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from uuid import UUID

import grpc
from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

from hooklane import AsyncClient

hooklane = AsyncClient(os.environ["HOOKLANE_SERVER"], os.environ["HOOKLANE_TOKEN"])


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with hooklane:
        yield


app = FastAPI(lifespan=lifespan)


class Payment(BaseModel):
    order: UUID
    total: Decimal


@app.post("/customers/{customer}/payments")
async def pay(customer: str, payment: Payment) -> str:
    try:
        response = await hooklane.emit(customer, "order.paid", payment)
    except grpc.RpcError as error:
        raise HTTPException(503, "The payment could not be announced") from error
    return response.event_id


@app.get("/health")
async def health() -> str:
    return "ok"
