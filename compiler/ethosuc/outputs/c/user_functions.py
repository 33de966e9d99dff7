"""Third-party custom operators, as typed functions that the firmware supplies."""

from ethosuc.graph.attributes import Custom
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Tensor
from ethosuc.outputs.c.text import braces, identifier, public_type, qualifier, quoted, single, table


class UserFunctions:
    """The functions that firmware must supply: one for each operator code and list of types."""

    def __init__(self, model_name: str) -> None:
        self.prototypes: list[str] = []
        self._model_name = model_name
        self._names: dict[tuple[str, ...], str] = {}

    def call(self, node: BoundOperator) -> list[str]:
        """Return a body that describes the operator to its function."""
        settings = node.attributes(Custom)
        body, fields, parameters, arguments = [], [], ["const ethosuc_operator *op"], ["&op"]
        for role, indices in (("in", node.operator.inputs), ("out", node.operator.outputs)):
            tensors = [node.graph.tensors[index] for index in indices if index != ABSENT]
            positions = [position for position, index in enumerate(indices) if index != ABSENT]
            for position, tensor in zip(positions, tensors, strict=True):
                pointer = f"{qualifier(role, tensor)}{public_type(tensor.dtype)} *"
                parameters.append(f"{pointer}{role}put{position}")
                arguments.append(
                    f"({pointer})" * (tensor.dtype == DType.BOOL) + f"{role}{position}"
                )
            body += _descriptions(f"{role}puts", tensors)
            fields.append(f"{role}puts" if tensors else "NULL")
        if settings.options:
            body += table("options", "uint8_t", settings.options)
        fields += ["options" if settings.options else "NULL", str(len(settings.options))]
        return [
            *body,
            f"static const ethosuc_operator op = {braces(fields)};",
            f"return {self._declare(settings.code, parameters)}({', '.join(arguments)});",
        ]

    def _declare(self, code: str, parameters: list[str]) -> str:
        key = (code, *parameters)
        if key not in self._names:
            name = identifier(f"{self._model_name}_op", code, taken=self._names.values())
            self._names[key] = name
            listed = ",\n    ".join(parameters)
            self.prototypes += [f"/* {quoted(code)} */", f"ethosuc_status {name}(\n    {listed});"]
        return self._names[key]


def _descriptions(name: str, tensors: list[Tensor]) -> list[str]:
    shapes = [
        f"static const int32_t {name}_shape{n}[] = {braces(tensor.shape or (1,))};"
        for n, tensor in enumerate(tensors)
    ]
    rows = [
        braces((f"{name}_shape{n}", len(t.shape), t.size_bytes, single(t.scale), t.zero_point))
        for n, t in enumerate(tensors)
    ]
    return shapes + table(name, "ethosuc_tensor", rows) if tensors else []
