"""A small tokenizer in BERT's manner."""

import json

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "b", "A", "fail", "nan", "hold"]
_, UNK, CLS, SEP, A, B, CAPITAL_A, FAIL, NAN, HOLD = range(len(TOKENS))
TEMPLATE = processors.TemplateProcessing(
    "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", CLS), ("[SEP]", SEP)]
)


def write_bert_tokenizer(folder, processor=TEMPLATE, **files):
    """Further keywords are JSON files, such as `config={...}` for config.json."""
    vocabulary = {token: number for number, token in enumerate(TOKENS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(TOKENS[:A])
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processor
    # As all-MiniLM-L6-v2's is published.
    tokenizer.enable_truncation(6)
    tokenizer.enable_padding(length=6)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
