"""YAML, in which promptfoo keeps its tests. Every value is read as text."""

from promptshear.data.formats.json_text import document_records
from promptshear.data.formats.records import Records
from promptshear.data.limits import too_deep
from promptshear.data.text import TextFile
from promptshear.errors import UsageError


def yaml_records(file: TextFile) -> Records:
    import yaml

    name, text = str(file.path), "".join(file.lines())
    try:
        # A few lines of aliases can stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader)):
            raise UsageError(f"{name} uses YAML aliases (*name). Write them out, or save as JSON.")
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(f"{name} is not valid YAML ({cause}). Correct it.") from None
    except RecursionError:
        raise too_deep(name) from None
    return Records(()) if document is None else document_records(document, name)
