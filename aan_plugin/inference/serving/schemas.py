"""The bodies of LibreTranslate's API, under its names. They check requests and make the OpenAPI document."""

import math
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, create_model, field_validator

from aan_plugin.errors import InputError
from aan_plugin.inference.options import REQUEST_OPTIONS, Option
from aan_plugin.inference.serving.bodies import Upload
from aan_plugin.text.directions import listed

_LONGEST_NAME = 40  # of an unknown field, in an error
_LARGEST_NUMBER = 2**63 - 1  # of an option that has no bound of its own

Code = Annotated[str, Field(min_length=1, max_length=35)]


class TextRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    q: str | list[str] = Field(description="A text, or a list of texts", examples=["A dog runs."])
    format: Literal["text", "html"] = Field("text", description="`html` leaves markup, code and scripts as they are")
    api_key: str | None = Field(None, description="If the server has one. `Authorization: Bearer KEY` works too")

    @field_validator("q", mode="before")
    @classmethod
    def _check_texts(cls, q: Any) -> Any:
        for index, text in enumerate(q if isinstance(q, list) else [q]):
            which = f"item {index} " if isinstance(q, list) else ""
            if not isinstance(text, str):
                raise ValueError(f"{which}must be a string" if which else "must be a string or a list of strings")
            try:
                text.encode()
            except UnicodeEncodeError as error:
                raise ValueError(f"{which}has a lone surrogate at character {error.start}") from None
        return q


def _field(option: Option) -> Any:
    """The type and the field of a decoding option. None leaves the server's own."""
    kind: Any = Literal[option.choices] if option.choices else option.types[0]
    bounds: dict[str, Any] = {}
    if kind in (int, float):
        bounds = {"ge": option.low if option.low > -math.inf else 0, "le": min(option.high, _LARGEST_NUMBER)}
    meaning = option.help.partition(" (default")[0]
    rule = "By default, and at most," if option.request == "lower" else "By default,"
    return kind | None, Field(None, description=f"{meaning}. {rule} the server's own", **bounds)


_WithOptions: Any = create_model(
    "_WithOptions", __base__=TextRequest, **{name: _field(option) for name, option in REQUEST_OPTIONS.items()}
)


class TranslateRequest(_WithOptions):
    source: Code = Field(description="A language code, or `auto` to identify each text's language", examples=["en"])
    target: Code = Field(description="A language code", examples=["de"])
    alternatives: int = Field(0, ge=0, description="At most this many other translations, as the search allows")

    def options(self) -> dict[str, Any]:
        """The decoding options that it sets."""
        return self.model_dump(include=set(REQUEST_OPTIONS), exclude_none=True)


_FileOptions: Any = create_model(
    "_FileOptions",
    __config__=ConfigDict(extra="forbid"),
    **{name: _field(option) for name, option in REQUEST_OPTIONS.items() if name != "carry"},
)


class FileRequest(_FileOptions):
    file: Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})] = Field(
        description="Its name's suffix gives its format"
    )
    source: Code = Field(description="A language code, or `auto`", examples=["en"])
    target: Code = Field(description="A language code", examples=["de"])
    api_key: str | None = Field(None, description="If the server has one")

    @field_validator("file")
    @classmethod
    def _check_upload(cls, file: Any) -> Upload:
        if not isinstance(file, Upload):
            raise ValueError("must be one file in a multipart body")
        return file

    def options(self) -> dict[str, Any]:
        return self.model_dump(include=set(REQUEST_OPTIONS), exclude_none=True)


class FileResponse(BaseModel):
    translatedFileUrl: str = Field(description="Where the translated file can be fetched, for 30 minutes")
    warnings: list[str] = Field(description="The names of what may be wrong anywhere in it")


class DetectedLanguage(BaseModel):
    language: str = Field(description="A language code")
    confidence: float = Field(description="From 0 to 100")


class TranslateResponse(BaseModel):
    """Where `q` is a list, each field is a list with an item for each text."""

    translatedText: str | list[str]
    warnings: list[str] | list[list[str]] = Field(description="The names of what may be wrong, such as `number`")
    alternatives: list[str] | list[list[str]] | None = Field(None, description="Present if any were asked for")
    detectedLanguage: DetectedLanguage | list[DetectedLanguage] | None = Field(None, description="Present with `auto`")


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


class FrontendSettings(BaseModel):
    """The limits and features that clients ask about."""

    charLimit: int = Field(default=-1, description="-1, since the limit is on the body's bytes")
    frontendTimeout: int = Field(default=500, description="Milliseconds of no typing before an editor translates")
    apiKeys: bool
    keyRequired: bool
    suggestions: bool = False
    filesTranslation: bool = True
    supportedFilesFormat: list[str]
    language: dict[Literal["source", "target"], Language] = Field(description="The first model's")


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Error(BaseModel):
    error: str = Field(description="The cause")


Body = TypeVar("Body", bound=BaseModel)


def validated(schema: type[Body], fields: dict[str, Any]) -> Body:
    """Clients send null or "" for an option that they leave alone."""
    given = {name: value for name, value in fields.items() if value is not None and (value != "" or name == "q")}
    unknown = [name[:_LONGEST_NAME] for name in given if name not in schema.model_fields]
    if unknown:
        names = listed([ascii(name) for name in unknown])
        raise InputError(f"{names}: no such field; the fields are {', '.join(schema.model_fields)}")
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        faults = [f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors()]
        raise InputError("; ".join(faults)) from None
