"""A user's llm_info file: more model names, their prices, and default arguments."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt, ValidationError

from neuro_net.errors import ConfigError, Problem
from neuro_net.events import Json


class Entry(BaseModel):
    provider: str | None = Field(None, alias="class")
    use_model_name: str | None = None
    context_window_size: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    price_per_1k_input_tokens: NonNegativeFloat | None = None
    price_per_1k_output_tokens: NonNegativeFloat | None = None


class ClassEntry(BaseModel):
    extends: str | None = None
    args: Json = {}


class Info(BaseModel):
    models: dict[str, Entry] = {}
    classes: dict[str, ClassEntry] = {}
    default_config: Json = {}

    @classmethod
    def read(cls, path: Path, root: Path) -> Self:
        from neuro_net.config.documents import read_document

        data = dict(read_document(path, root).data)
        sections = {name: data.pop(name) for name in ("classes", "default_config") if name in data}
        if isinstance(classes := sections.get("classes"), dict):
            if classes.get("factories"):
                advice = "give `class` the dotted path of a LangChain chat model instead"
                raise ConfigError(Problem(f"classes.factories is not supported; {advice}", path))
            sections["classes"] = {name: each for name, each in classes.items() if name != "factories"}
        # Plain values at the top hold text for substitutions.
        models = {name: each for name, each in data.items() if isinstance(each, dict)}
        try:
            return cls.model_validate({"models": models, **sections})
        except ValidationError as error:
            faults = (
                (".".join(map(str, e["loc"])).removeprefix("models."), e["msg"]) for e in error.errors()
            )
            raise ConfigError(*(Problem(f"{where}: {what}", path) for where, what in faults)) from None

    def follow(self, name: str) -> tuple[str, Entry]:
        """Follow `use_model_name` to its end. What an alias says beats what its target says."""
        known: Json = {}
        seen = set()
        while name in self.models and name not in seen:
            seen.add(name)
            known = self.models[name].model_dump(by_alias=True, exclude_none=True) | known
            name = self.models[name].use_model_name or name
        return name, Entry.model_validate(known)

    def lineage(self, name: str) -> list[str]:
        """A class and those that it extends, nearest first."""
        names = [name]
        while (entry := self.classes.get(names[-1])) and entry.extends and entry.extends not in names:
            names.append(entry.extends)
        return names
