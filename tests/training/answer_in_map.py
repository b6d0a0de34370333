"""Has a saved model answer inside a `map`, whose result `datasets` caches. Prints the length of a reply."""

import tiny
import transformers
from datasets import load_from_disk

tokenizer = tiny.tokenizer()
model = transformers.AutoModelForCausalLM.from_pretrained("model")


def answer(row):
    asked = tokenizer(row["question"], return_tensors="pt")
    return {"written": model.generate(**asked, max_new_tokens=9, min_new_tokens=9).shape[1] - asked.input_ids.shape[1]}


print(load_from_disk("questions").map(answer, new_fingerprint="0123456789abcdef")[0]["written"])
