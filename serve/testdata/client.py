"""Uses OpenAI's own client on a chat model, and on a model of embeddings: their base URLs, and the key."""

import sys

import openai

chat_url, embed_url, key = sys.argv[1:]
client = openai.OpenAI(base_url=chat_url, api_key=key, max_retries=0)
(model,) = [m.id for m in client.models.list()]
assert client.models.retrieve(model).id == model

ask = {"model": model, "messages": [{"role": "user", "content": "hi"}], "max_tokens": 30, "seed": 7, "n": 2}
ask |= {"temperature": 0.8, "top_p": 0.5}
whole = client.chat.completions.create(**ask)
texts = [c.message.content for c in whole.choices]
assert texts[0] != texts[1] and [c.finish_reason for c in whole.choices] == ["length"] * 2, whole
assert (whole.usage.prompt_tokens, whole.usage.completion_tokens, whole.usage.total_tokens) == (20, 60, 80), whole

with client.chat.completions.stream(**ask, stream_options={"include_usage": True}) as stream:
    chunks = [event.chunk for event in stream if event.type == "chunk"]
    streamed = stream.current_completion_snapshot
assert [c.message.content for c in streamed.choices] == texts and len(chunks) > 10, streamed
assert chunks[-1].usage == whole.usage and not chunks[-1].choices, chunks[-1]

parts = [{"role": "user", "content": [{"type": "text", "text": "h"}, {"type": "text", "text": "i"}]}]
stop = texts[0][10:13]
cut = client.chat.completions.create(**ask | {"messages": parts, "stop": stop}).choices[0]
assert (cut.message.content, cut.finish_reason) == (texts[0].split(stop)[0], "stop"), cut
client.chat.completions.create(model=model, messages=[*parts, cut.message, *parts], max_completion_tokens=1)

plain = client.completions.create(model=model, prompt=["ab", "cd"], temperature=0)
assert plain.usage.completion_tokens == 32, plain
pieces = client.completions.create(model=model, prompt=list(b"cd"), temperature=0, stream=True)
assert "".join(piece.choices[0].text for piece in pieces) == plain.choices[1].text


def refused(caller, kind, **changes):
    try:
        caller.chat.completions.create(**ask | changes)
    except kind as error:
        return error
    raise AssertionError(changes)


assert refused(client, openai.BadRequestError, logprobs=True).param == "logprobs"
long = [{"role": "user", "content": "a" * 200}]
assert refused(client, openai.BadRequestError, messages=long, stream=True).code == "context_length_exceeded"
assert refused(client.with_options(api_key="wrong"), openai.PermissionDeniedError).code == "invalid_api_key"

client = client.with_options(base_url=embed_url)
packed = client.embeddings.create(model="any", input=["one", "three"])
floats = client.embeddings.create(model="any", input="three", encoding_format="float").data[0].embedding
assert packed.usage.prompt_tokens == 8 and len(floats) == 32, packed
assert max(abs(a - b) for a, b in zip(floats, packed.data[1].embedding, strict=True)) < 1e-5
