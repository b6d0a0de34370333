import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector import InspectorError, Lpe


def naive_encode(pieces, unk, data):
    byte_tokens = {int(m[1], 16): i for i, p in enumerate(pieces) if (m := re.fullmatch(rb"<0x([0-9a-fA-F]{2})>", p))}
    plain = [(i, p) for i, p in enumerate(pieces) if p and i != unk and not re.fullmatch(rb"<0x[0-9a-fA-F]{2}>", p)]
    ids = []
    while data:
        length, token = max(((len(p), i) for i, p in plain if data.startswith(p)), default=(1, None))
        ids.append(byte_tokens.get(data[0], unk) if token is None else token)
        data = data[length:]
    return ids


def first_and_later(lpe, text):
    """A long text builds the automaton, which encodes all that follows."""
    first = lpe.encode(text)
    lpe.encode("a" * 10_000)
    return [first, lpe.encode(text)]


FRAGMENTS = st.sampled_from([b"a", b"b", b"c", b"\xe4", b"\xff", b"<0x61>", b"<0xff>", b"<0xE4>", b"<unk>"])
PIECES = st.lists(st.lists(FRAGMENTS, max_size=3).map(b"".join), min_size=1, max_size=20)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(PIECES, st.lists(FRAGMENTS, max_size=20).map(b"".join), st.integers(0, 19))
def test_ids_equal_a_naive_reference(pieces, data, unk):
    unk %= len(pieces)
    assert first_and_later(Lpe(pieces, unk), data) == [naive_encode(pieces, unk, data)] * 2


CHARACTERS = st.text("ab]\\^-é早🦜", max_size=3).map(str.encode)
SINGLE_BYTES = st.sampled_from([b"<0xE6>", b"<0xA9>", b"<0x61>", b"\xc3"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(CHARACTERS | SINGLE_BYTES, max_size=20), st.lists(CHARACTERS | st.binary(max_size=2), max_size=10))
def test_a_vocabulary_of_whole_characters_equals_the_reference_on_text_and_on_bytes(pieces, parts):
    letters = [letter.encode() for letter in b"".join(pieces).decode(errors="ignore") if not letter.isascii()]
    pieces, data = [b"<unk>", *letters, *pieces], b"".join(parts)
    text = data.decode(errors="ignore")
    assert first_and_later(Lpe(pieces), data) == [naive_encode(pieces, 0, data)] * 2
    assert first_and_later(Lpe(pieces), text) == [naive_encode(pieces, 0, text.encode())] * 2


def test_half_a_surrogate_pair_is_refused_with_its_place():
    with pytest.raises(InspectorError, match="position 2"):
        Lpe([b"<unk>", b"a"]).encode("ab\udc80")


def test_the_last_duplicate_wins_and_unk_never_matches_as_text():
    assert Lpe([b"x", b"ab", b"", b"ab"]).encode("abx") == [3, 0]
    assert Lpe([b"<unk>", b"u"]).encode("<unk>") == [0, 1, 0, 0, 0]


def test_a_byte_token_decodes_to_its_byte():
    lpe = Lpe([b"<unk>", b"<0x0a>", b"<0xFF>", "好".encode()])
    assert [lpe.decode(token) for token in range(lpe.vocab_size)] == [b"<unk>", b"\n", b"\xff", "好".encode()]
    with pytest.raises(InspectorError, match="no token 4"):
        lpe.decode(4)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_vocabs_txt_lines_end_only_at_line_feeds(line_end):
    lines = [b'"<unk>"', '"\u2028"'.encode(), rb'"\n"', b'"""']
    lpe = Lpe.from_vocabs_txt(b"\xef\xbb\xbf" + line_end.join(lines) + line_end)
    assert [lpe.decode(token) for token in range(4)] == [b"<unk>", "\u2028".encode(), rb"\n", b'"']


@pytest.mark.parametrize("rest", [b'"b","c"', b'"b\\"\n"c","d"', b'"b",["c"\n"d"\n"e"],"f"', b'"\\ud800"', b'"\xff"'])
def test_each_line_must_be_one_json_string_by_itself(rest):
    with pytest.raises(InspectorError, match="line 2"):
        Lpe.from_vocabs_txt(b'"a"\n' + rest, unescape=True)


def test_pieces_given_as_text_are_refused():
    with pytest.raises(InspectorError, match="Piece 1 is str"):
        Lpe([b"a", "b"])


def test_unescape_reads_json_strings():
    assert Lpe.from_vocabs_txt(b'"<unk>"\n"\\n"\n"\\u597d"', unescape=True).encode("好\n") == [2, 1]


@pytest.mark.parametrize(("data", "unescape"), [(b'"a"\nb\n"c"', False), (b'"a"\n\n"c"', False), (b'"a"\n"\\x"', True)])
def test_a_bad_line_is_named_by_number(data, unescape):
    with pytest.raises(InspectorError, match="line 2"):
        Lpe.from_vocabs_txt(data, unescape=unescape)
