"""An API whose OpenAPI 3.1 document FastAPI generates."""

import socket
import threading
from contextlib import contextmanager
from typing import Annotated

import uvicorn
from fastapi import FastAPI, Header, Query
from pydantic import BaseModel

app = FastAPI()


class Folder(BaseModel):
    name: str
    children: list["Folder"] = []


@app.put("/folders/{number}", operation_id="save")
def save(number: int, folder: Folder):
    return {"number": number, "folder": folder}


@app.get("/folders", operation_id="find")
def find(tag: Annotated[list[str], Query()], x_team: Annotated[str | None, Header()] = None):
    return {"tags": tag, "team": x_team}


@app.delete("/folders/{number}", operation_id="remove", status_code=204)
def remove(number: int):
    return None


@contextmanager
def running():
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
