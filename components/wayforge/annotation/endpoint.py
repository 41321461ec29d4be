"""A VLM behind an OpenAI-compatible `chat/completions` route."""

import base64
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event
from urllib.parse import urlsplit

import numpy as np
import requests
import simplejpeg
from requests.adapters import HTTPAdapter, Retry

from wayforge.annotation.config import AnnotationConfig
from wayforge.annotation.questions import Question, digest
from wayforge.contracts.errors import InputError

KEY_VARIABLE = "WAYFORGE_API_KEY"
_PASSING = 408, 429, 500, 502, 503, 504


class Endpoint:
    def __init__(self, config: AnnotationConfig) -> None:
        self.name, self._config, self._url = config.model, config, _route(str(config.endpoint))
        self.identity = digest(self._url, self.name, config.request)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not all("!" <= letter <= "~" for letter in self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space, or a character that no key has. Set it to the key alone.")
        retry = Retry(
            config.retries, allowed_methods=["POST"], status_forcelist=_PASSING, backoff_factor=1, raise_on_status=False
        )
        self._session = requests.Session()
        self._session.mount(self._url, HTTPAdapter(pool_maxsize=config.parallel, max_retries=retry))

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, str]]:
        """After a failure nothing more is sent, and what was in flight is still handed over."""
        halted = Event()

        def ask(question: Question) -> str | InputError | None:
            try:
                return None if halted.is_set() else self._post(question)
            except InputError as error:
                halted.set()
                return error

        with ThreadPoolExecutor(self._config.parallel) as pool:
            numbers = {pool.submit(ask, question): number for number, question in enumerate(questions)}
            try:
                yield from (
                    (numbers[own], said) for own in as_completed(numbers) if isinstance(said := own.result(), str)
                )
            finally:
                halted.set()
        for own in numbers:
            if isinstance(failure := own.result(), InputError):
                raise failure

    def _post(self, question: Question) -> str:
        content = [{"type": "text", "text": own} if isinstance(own, str) else _picture(own) for own in question.prompt]
        body: dict = self._config.request | {"model": self.name, "messages": [{"role": "user", "content": content}]}
        try:
            # A redirect would send the pictures somewhere that the user did not name.
            response = self._session.post(
                self._url, json=body, auth=self._sign, timeout=self._config.timeout, allow_redirects=False
            )
        except requests.RequestException as error:
            raise self._failure(f"did not answer: {error}") from None
        if response.status_code != requests.codes.ok:
            hint = f" (check {KEY_VARIABLE})" * (response.status_code in (401, 403))
            raise self._failure(f"answered {response.status_code}{hint}: {response.text}")
        try:
            return self._hidden(response.json()["choices"][0]["message"]["content"] or "")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure(f"gave no chat completion: {response.text}") from None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _hidden(self, text: str) -> str:
        """Some servers quote the key back. A placeholder such as "x" is left, since hiding it would garble answers."""
        text = text.encode(errors="replace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _failure(self, what: str) -> InputError:
        return InputError(f"{self._url} {self._hidden(what):.400}\nThe answers so far are cached. Run again to resume.")


def _route(endpoint: str) -> str:
    """The address is not quoted in the error, since it may hold a secret."""
    try:
        parts = urlsplit(endpoint)
        plain = parts.scheme in ("http", "https") and parts.hostname and not set(endpoint) & set("@?#")
        url = requests.Request("POST", endpoint).prepare().url if plain else None
    except ValueError:
        url = None
    if not url:
        raise InputError(
            "--endpoint takes an address such as https://HOST/v1, with no password or query. "
            f"The key goes in {KEY_VARIABLE}."
        )
    return url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"


def _picture(image: np.ndarray) -> dict:
    jpeg = base64.b64encode(simplejpeg.encode_jpeg(np.ascontiguousarray(image), 95)).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{jpeg}"}}
