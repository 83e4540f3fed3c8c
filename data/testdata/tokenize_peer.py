"""Reads cases as JSON from standard input, and prints the tokens that Transformers gives for each."""

import json
import sys
from functools import cache

from transformers import AutoTokenizer

load = cache(AutoTokenizer.from_pretrained)


def run(case):
    tokenizer = load(case["Folder"])
    if case["Texts"]:
        found = tokenizer(*case["Texts"], truncation=True, max_length=case["Length"], return_token_type_ids=True)
        return {"IDs": found["input_ids"], "Mask": found["token_type_ids"]}
    row = json.loads(case["Row"])
    options = {"tools": row.get("tools"), "chat_template": case["Template"] or None}
    found = tokenizer.apply_chat_template(row["messages"], return_assistant_tokens_mask=True, **options)
    prompt = tokenizer.apply_chat_template(row["messages"][:-1], add_generation_prompt=True, **options)
    return {"IDs": found["input_ids"], "Mask": found["assistant_masks"], "Prompt": prompt["input_ids"]}


json.dump([run(case) for case in json.load(sys.stdin)], sys.stdout)
