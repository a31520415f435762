import pytest
from tokenizers import Tokenizer, processors

from llm_operator.frontend.conversation import EncoderInputs
from llm_operator.frontend.prompting.encoder_inputs import CHUNK, EncoderTokenizer
from llm_operator.openai_api.errors import ApiError
from tests.support.bert_tokenizer import CAPITAL_A, CLS, SEP, TEMPLATE, TOKENS, A, B, write_bert_tokenizer

LIMIT = 10


@pytest.fixture
def tokenize(tmp_path):
    def tokenize(*items, query=None, **files):
        tokenizer = EncoderTokenizer(write_bert_tokenizer(tmp_path, **files), LIMIT)
        inputs = EncoderInputs({f"input[{index}]": item for index, item in enumerate(items)}, query)
        return [(each.ids.tolist(), each.type_ids.tolist()) for each in tokenizer.tokenize(inputs)]

    return tokenize


def test_texts_keep_their_order_and_are_neither_truncated_nor_padded(tokenize):
    counts = [1 + number % (LIMIT - 2) for number in range(2 * CHUNK + 1)]
    expected = [([CLS, *[A] * count, SEP], [0] * (count + 2)) for count in counts]
    assert tokenize(*("a " * count for count in counts)) == expected


def test_a_special_token_in_a_text_is_that_token(tokenize):
    assert tokenize("a [SEP] b")[0][0] == [CLS, A, SEP, B, SEP]


@pytest.mark.parametrize(
    "processor",
    [
        TEMPLATE,
        processors.BertProcessing(("[SEP]", SEP), ("[CLS]", CLS)),
        processors.RobertaProcessing(("[SEP]", SEP), ("[CLS]", CLS)),
    ],
    ids=["template", "bert", "roberta"],
)
def test_a_query_and_a_document_are_the_tokenizer_s_own_pair(tokenize, tmp_path, processor):
    pairs = tokenize("b", "b a b", query="a a", processor=processor)
    own = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    own.no_truncation()
    own.no_padding()
    assert pairs == [(each.ids, each.type_ids) for each in own.encode_batch([("a a", "b"), ("a a", "b a b")])]


@pytest.mark.parametrize(
    ("files", "types"),
    [
        ({}, [0, 0, 0, 1, 1]),
        ({"config": {"type_vocab_size": 1}}, [0] * 5),
        ({"tokenizer_config": {"model_input_names": ["input_ids", "attention_mask"]}}, [0] * 5),
    ],
)
def test_only_a_model_that_has_token_types_gets_them(tokenize, files, types):
    assert tokenize("b", query="a", **files) == [([CLS, A, SEP, B, SEP], types)]


@pytest.mark.parametrize(
    ("files", "token"),
    [
        ({}, CAPITAL_A),
        ({"sentence_bert_config": {"do_lower_case": False}}, CAPITAL_A),
        ({"sentence_bert_config": {"do_lower_case": True}}, A),
        ({"tokenizer_config": {"do_lower_case": True}}, A),
    ],
)
def test_text_is_lowercased_if_the_model_s_files_say_so(tokenize, files, token):
    assert tokenize("A", **files)[0][0] == [CLS, token, SEP]


def test_token_ids_reach_the_model_as_they_are(tokenize):
    assert tokenize([CLS, B, A, SEP]) == tokenize("b a")


@pytest.mark.parametrize(
    ("item", "options", "message", "too_long"),
    [
        ("", {}, "input[1]: the text is empty", False),
        (" \n", {}, "input[1]: the text is empty", False),
        ("a " * 9, {}, "input[1]: the text has 11 tokens, over the limit of 10", True),
        ("a " * 10**6, {}, "input[1]: the text is over the limit of 10", True),
        ([], {}, "input[1]: the list of token ids is empty", False),
        ([CLS, -1, SEP], {}, "input[1]: token ids must be from 0 to 9", False),
        ([CLS, len(TOKENS), SEP], {}, "input[1]: token ids must be from 0 to 9", False),
        ([CLS, 8, SEP], {"config": {"vocab_size": 8}}, "input[1]: token ids must be from 0 to 7", False),
        (
            [A, B, SEP],
            {},
            "input[1]: token ids must include the model's special tokens, as in [2, ..., 3]",
            False,
        ),
        ([CLS, A, B], {}, "input[1]: token ids must include", False),
        ([A, B], {"processor": None}, "input[1]: this model's token ids cannot be told", False),
        ([CLS, *[A] * 9, SEP], {}, "input[1]: the input has 11 tokens, over the limit of 10", True),
        ("b", {"query": ""}, "query: the text is empty", False),
        ("b", {"query": "a " * 7}, "query: its 10 tokens leave a document no room", True),
        ("b b", {"query": "a " * 6}, "input[1]: the query and this document have 11 tokens", True),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_input_is_refused_by_its_name(tokenize, item, options, message, too_long):
    with pytest.raises(ApiError) as raised:
        tokenize("a", item, **options)
    assert str(raised.value).startswith(message)
    assert (raised.value.status, raised.value.code == "context_length_exceeded") == (400, too_long)
