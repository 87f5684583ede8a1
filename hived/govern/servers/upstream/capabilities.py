"""What a client can be asked. A server is offered only that, so that it falls back as it would without hive."""

from typing import NamedTuple, Self

from hived.base.rpc import Json, as_object


class Capabilities(NamedTuple):
    forms: bool = False
    urls: bool = False
    sampling: bool = False
    sampling_tools: bool = False
    sampling_context: bool = False

    @classmethod
    def read(cls, declared: Json) -> Self:
        elicitation, sampling = declared.get("elicitation"), declared.get("sampling")
        modes, extras = as_object(elicitation), as_object(sampling)
        # Before there were modes, an empty object meant forms.
        forms = "form" in modes or (elicitation is not None and "url" not in modes)
        return cls(forms, "url" in modes, sampling is not None, "tools" in extras, "context" in extras)

    def declared(self) -> Json:
        modes = _present(form=self.forms, url=self.urls)
        extras = _present(tools=self.sampling_tools, context=self.sampling_context)
        return ({"elicitation": modes} if modes else {}) | ({"sampling": extras} if self.sampling else {})

    def serves(self, method: object, params: Json) -> bool:
        if method == "elicitation/create":
            return self.urls if params.get("mode") == "url" else self.forms
        return method == "sampling/createMessage" and (self.sampling_tools if params.get("tools") else self.sampling)


def _present(**features: bool) -> Json:
    return {name: {} for name, is_present in features.items() if is_present}


NO_CAPABILITIES = Capabilities()
ALL_CAPABILITIES = Capabilities(*[True] * len(Capabilities._fields))
