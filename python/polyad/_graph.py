"""One pass as a Dask graph: each piece of the data answers a request, and the answers add up."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

# Answers that one task adds up. The tree is fixed, so the workers do not change the result.
_FAN_IN = 32


class Asked:
    """Data in pieces, which Rust sends its requests to."""

    _collections: list[Any]
    _interruption: KeyboardInterrupt | None = None

    def _graph(self, request: bytes) -> Any:
        raise NotImplementedError

    def _summed(
        self,
        request: bytes,
        answer: Callable[..., bytes],
        pieces: list[list[Any]],
        combine: Callable[..., bytes],
        *settings: Any,
    ) -> Any:
        """`answer(request, *piece)` of all pieces, under `combine(request, answers, *settings)`."""
        from dask.delayed import Delayed
        from dask.highlevelgraph import HighLevelGraph
        from dask.task_spec import DataNode, List, Task, TaskRef

        token = uuid.uuid4().hex
        asked, name = f"polyad-request-{token}", f"polyad-pass-{token}"
        layer: dict[Any, Any] = {asked: DataNode(asked, request)}
        for at, piece in enumerate(pieces):
            layer[name, at] = Task((name, at), answer, TaskRef(asked), *piece)
        level = list(layer)[1:]
        while len(level) > 1:
            groups = [level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN)]
            level = [(f"polyad-sum-{token}", len(layer) + at) for at in range(len(groups))]
            for key, group in zip(level, groups, strict=True):
                answers = List(*map(TaskRef, group))
                layer[key] = Task(key, combine, TaskRef(asked), answers, *settings)
        graph = HighLevelGraph.from_collections(name, layer, self._collections)
        return Delayed(level[0], graph, layer=name)

    def ask(self, request: bytes) -> tuple[bytes, KeyboardInterrupt | None]:
        """The answer, and a Ctrl-C that came meanwhile. A second Ctrl-C does not wait for it."""
        while True:
            try:
                answer = self._graph(request).compute(optimize_graph=False)
            except KeyboardInterrupt as interruption:
                if self._interruption is not None:
                    self._interruption = None
                    raise
                self._interruption = interruption
            else:
                interrupted, self._interruption = self._interruption, None
                return answer, interrupted
