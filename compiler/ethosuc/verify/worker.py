"""The reference interpreters, in a process of their own: they print, and some models abort them.

It is run as a script, with the parent's module path as its arguments, and imports nothing of ours.
Requests and replies are pickled.
"""

import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

Run = Callable[[list[Any]], list[Any]]


def load_tflm(model: bytes, outputs: int, arena_bytes: int) -> Run:
    runtime = __import__("tflite_micro").runtime
    interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_bytes)

    def run(inputs: list[Any]) -> list[Any]:
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
        return [interpreter.get_output(index) for index in range(outputs)]

    return run


def load_litert(model: bytes, outputs: int, arena_bytes: int) -> Run:
    litert = __import__("ai_edge_litert.interpreter").interpreter
    interpreter = litert.Interpreter(
        model_content=model, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    input_details = interpreter.get_input_details()
    output_indices = [details["index"] for details in interpreter.get_output_details()]

    def run(inputs: list[Any]) -> list[Any]:
        for details, value in zip(input_details, inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in output_indices]

    return run


def serve() -> None:
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[:] = sys.argv[1:]
    sessions: dict[int, Run] = {}
    while requests.peek(1):
        closed, session, load, inferences = pickle.load(requests)
        for number in closed:
            sessions.pop(number, None)
        reply: object
        try:
            if load:
                engine, *arguments = load
                sessions[session] = {"tflm": load_tflm, "litert": load_litert}[engine](*arguments)
            reply = [sessions[session](inputs) for inputs in inferences]
        except Exception as error:
            reply = str(error) or type(error).__name__
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve()
    os._exit(0)
