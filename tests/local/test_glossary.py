import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planrail.strategies.lines.glossary import english_names, in_english, words_in


@pytest.mark.parametrize(
    ("chinese", "english"),
    [
        ("三明治多少钱？", "sandwich cost how much?"),
        ("三个苹果打八折后多少钱", "3 apple 20% off cost how much"),
        ("面粉比白糖便宜多少？", "how much cheaper is flour than white sugar?"),
        ("订单A-12的总价", "order A-12 total price"),
        ("No Chinese here.", "No Chinese here."),
    ],
)
def test_chinese_is_put_into_english_word_for_word(chinese, english):
    assert in_english(chinese) == english


def test_an_english_name_leads_back_to_its_chinese():
    assert english_names(words_in("苹果和香蕉还剩多少？")) == {"apple": "苹果", "banana": "香蕉"}


@settings(derandomize=True, deadline=None)
@given(st.text("苹果三个半打八折比多少钱的二十万点A1 ，𠮷", max_size=30))
def test_the_words_cover_the_chinese_of_any_text(text):
    words = words_in(text)
    assert all(text[word.start : word.end] == word.text for word in words)
    assert "".join(word.text for word in words) == "".join(c for c in text if "\u4e00" <= c <= "\u9fff")
    assert "苹" not in in_english(text.replace("苹", "苹果"))
