"""Reads a folder of a volume with Databricks' own SDK, and prints what it found as JSON.

The workspace and the login come from the usual variables.
"""

import json
import sys

from databricks.sdk import WorkspaceClient
from databricks.sdk.errors import NotFound, PermissionDenied


def read(folder: str) -> dict[str, object]:
    files = WorkspaceClient().files
    found: dict[str, object] = {}
    for entry in files.list_directory_contents(folder):
        assert entry.name and entry.path
        if entry.is_directory:
            files.get_directory_metadata(entry.path)
            found[entry.name] = "folder"
            continue
        contents = files.download(entry.path).contents
        assert contents is not None
        text = contents.read()
        metadata = files.get_metadata(entry.path)
        assert (metadata.content_length or 0) == (entry.file_size or 0) == len(text)
        assert metadata.last_modified and entry.last_modified
        found[entry.name] = text.decode()
    return found


def outcome(folder: str) -> object:
    try:
        return read(folder)
    # A ValueError says that the settings give no login.
    except (NotFound, PermissionDenied, ValueError) as error:
        return type(error).__name__


print(json.dumps([outcome(folder) for folder in sys.argv[1:]]))
