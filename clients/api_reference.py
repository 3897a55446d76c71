"""Prints the API reference in Markdown, from the protos in the folder that is its argument."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

HEAD = """\
# API reference

The gRPC API, package `hooklane.v1`. `make api-reference` generates this page from
[`proto/`](../proto/hooklane/v1). Every call needs the metadata `authorization: Bearer TOKEN`.
[Clients](clients.md) shows how to call it.
"""

# Where a definition stands in its file: field numbers of descriptor.proto, each with an index.
Place = tuple[int, ...]
MESSAGES = FileDescriptorProto.MESSAGE_TYPE_FIELD_NUMBER
ENUMS = FileDescriptorProto.ENUM_TYPE_FIELD_NUMBER
SERVICES = FileDescriptorProto.SERVICE_FIELD_NUMBER
# The same number holds a message's fields, an enum's values and a service's methods.
MEMBERS = DescriptorProto.FIELD_FIELD_NUMBER


def compile_protos(folder: Path) -> list[FileDescriptorProto]:
    with NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={folder}"]
        options = ["--include_source_info", f"--descriptor_set_out={out.name}"]
        subprocess.run([*protoc, *options, *sorted(folder.rglob("*.proto"))], check=True)
        return sorted(FileDescriptorSet.FromString(out.read()).file, key=lambda file: file.name)


def comment(file: FileDescriptorProto, place: Place) -> str:
    [location] = (it for it in file.source_code_info.location if tuple(it.path) == place)
    return " ".join(f"{location.leading_comments} {location.trailing_comments}".split())


def link(type_name: str) -> str:
    if not type_name.startswith(".hooklane."):
        return f"`{type_name.lstrip('.')}`"
    name = type_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})"


def field_type(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    for entry in message.nested_type:
        if field.type_name.endswith(f".{message.name}.{entry.name}"):
            return "map of " + " to ".join(field_type(part, entry) for part in entry.field)
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = link(field.type_name or scalar)
    if field.label == FieldDescriptorProto.LABEL_REPEATED:
        return f"repeated {name}"
    return f"optional {name}" if field.proto3_optional else name


def section(
    file: FileDescriptorProto, place: Place, name: str, columns: str, rows: Iterable[str]
) -> str:
    lines = []
    for index, row in enumerate(rows):
        text = comment(file, (*place, MEMBERS, index)).replace("|", r"\|")
        lines.append(f"| {row} | {text} |")
    head = [f"| {columns} | Description |", "|---" * (columns.count("|") + 2) + "|"]
    table = "\n".join(head + lines) if lines else "No fields."
    return "\n\n".join(filter(None, [f"### {name}", comment(file, place), table]))


def services(file: FileDescriptorProto) -> Iterator[str]:
    for index, service in enumerate(file.service):
        rows = (
            f"`{rpc.name}` | {'stream of ' * rpc.client_streaming}{link(rpc.input_type)}"
            f" | {'stream of ' * rpc.server_streaming}{link(rpc.output_type)}"
            for rpc in service.method
        )
        yield section(file, (SERVICES, index), service.name, "RPC | Request | Response", rows)


def messages(file: FileDescriptorProto) -> Iterator[str]:
    for index, message in enumerate(file.message_type):
        if message.enum_type or not all(it.options.map_entry for it in message.nested_type):
            sys.exit(f"{message.name} has a nested type, which {__file__} cannot show")
        rows = (f"`{it.name}` | {it.number} | {field_type(it, message)}" for it in message.field)
        yield section(file, (MESSAGES, index), message.name, "Field | Number | Type", rows)


def enums(file: FileDescriptorProto) -> Iterator[str]:
    for index, enum in enumerate(file.enum_type):
        rows = (f"`{value.name}` | {value.number}" for value in enum.value)
        yield section(file, (ENUMS, index), enum.name, "Value | Number", rows)


def main() -> None:
    files = compile_protos(Path(sys.argv[1]))
    names = sorted(service.name for file in files for service in file.service)
    parts = [HEAD, ", ".join(link(f".hooklane.{name}") for name in names) + "."]
    for title, kind in (("Services", services), ("Messages", messages), ("Enums", enums)):
        parts += [f"## {title}", *sorted(text for file in files for text in kind(file))]
    sys.stdout.buffer.write(("\n\n".join(part.strip() for part in parts) + "\n").encode())


if __name__ == "__main__":
    main()
