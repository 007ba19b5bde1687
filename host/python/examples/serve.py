"""Serves a model over HTTP on 127.0.0.1, with Ray Serve. docs/python.md lists Ray's own ports.

    python serve.py MODEL [--config FILE] [--port 8000]
    curl 127.0.0.1:8000 --data '{"x": [[1, 2, 3, 4]]}'

A request is a JSON object of nested lists by input name; the reply has the outputs the same way.
"""

import argparse
import asyncio
import signal
from pathlib import Path
from typing import Any

import tenon
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse
from tenon.ray import Predictor


class Model:
    def __init__(self, model: Path, config: Path | None) -> None:
        self.predict = Predictor(model, config, keep=[])

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            inputs = await request.json()
        except ValueError:
            inputs = None
        if not isinstance(inputs, dict):
            return JSONResponse({"error": "expected a JSON object of inputs by name"}, 400)
        try:
            # A run releases the GIL, so the replica goes on answering meanwhile.
            outputs = await asyncio.to_thread(self.predict, inputs)
        except tenon.InvalidArgumentError as error:
            return JSONResponse({"error": str(error)}, 400)
        return JSONResponse({name: array.tolist() for name, array in outputs.items()})


def deploy(model: Path, config: Path | None, port: int) -> None:
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    deployment: Any = serve.deployment(ray_actor_options={"num_cpus": 1})(Model)
    serve.run(deployment.bind(model.resolve(), config and config.resolve()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serves a model over HTTP.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    deploy(arguments.model, arguments.config, arguments.port)
    signal.pause()
