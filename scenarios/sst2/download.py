"""Fetch DistilBERT for SST-2, and save it and its tokenised sentences beside this file.

The one argument is a folder with SST-2's train.tsv and dev.tsv. docs/quality.md has the steps.
"""

import json
import random
import sys
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
HERE = Path(__file__).parent

tokeniser = AutoTokenizer.from_pretrained(NAME)


def save_rows(lines, file):
    """Each line has a sentence, a tab and a label."""
    with (HERE / file).open("w") as rows:
        for line in lines:
            sentence, label = line.split("\t")
            tokens = tokeniser(sentence, return_token_type_ids=False)
            print(json.dumps({**tokens, "label": int(label)}), file=rows)


train, dev = (
    Path(sys.argv[1], name).read_text(encoding="utf-8").splitlines()
    for name in ("train.tsv", "dev.tsv")
)
save_rows(dev, "dev.jsonl")
save_rows(random.Random(0).sample(train, 200), "train.jsonl")

model = AutoModelForSequenceClassification.from_pretrained(NAME, attn_implementation="eager")
example = tokeniser(["a fine film", "dull"], padding=True, return_tensors="pt")
inputs = ["input_ids", "attention_mask"]
torch.onnx.export(
    model.eval(),
    tuple(example[name] for name in inputs),
    HERE / "sentiment.onnx",
    input_names=inputs,
    output_names=["logits"],
    dynamic_axes={name: {0: "batch", 1: "length"} for name in inputs} | {"logits": {0: "batch"}},
    opset_version=17,
    dynamo=False,
)
