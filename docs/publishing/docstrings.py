"""Shows each docstring's parameters in the API reference as they are written.

Left alone, griffe splits an entry that several parameters share, and gives them all the first one's default.
For a network's field it shows the source of its declaration as the default. It does neither to attributes.
"""

from griffe import Docstring, DocstringSectionAttributes, Extension, Object

PARAMETERS, ATTRIBUTES = "Parameters\n----------\n", "Attributes\n----------\n"


class ParametersAsWritten(Extension):
    def on_object(self, *, obj: Object, **_: object) -> None:
        if obj.docstring is None or PARAMETERS not in obj.docstring.value:
            return
        text = obj.docstring.value.replace(PARAMETERS, ATTRIBUTES)
        sections = Docstring(text).parse("numpy", warnings=False)
        first = next(each for each in sections if isinstance(each, DocstringSectionAttributes))
        first.title = "Parameters:"
        obj.docstring.parsed = sections
