import pytest
from hypothesis import given
from hypothesis import strategies as st

from scsweep.util.urls import public_name, without_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("GET https://me:pw@host/w.pt?token=abc failed", "GET https://host/w.pt failed"),
        ("'s3://KEY:se/cr+et@bucket/x' and ftp://token@host:21/y#sig", "'s3://bucket/x' and ftp://host:21/y"),
        ("Max retries exceeded with url: /w.pt?sig=abc&se=1 (Caused", "Max retries exceeded with url: /w.pt (Caused"),
        ("InvalidURL: nonnumeric port: 'pw@host'", "InvalidURL: nonnumeric port: 'host'"),
        ('{"uri": "https://host/a?abc", "by": "me@lab.org"}', '{"uri": "https://host/a", "by": "me@lab.org"}'),
        ("https://host:8080/repo@v1, is it? a=b", "https://host:8080/repo@v1, is it? a=b"),
    ],
)
def test_secrets_are_cut_and_the_rest_stays(text, shown):
    assert without_secrets(text) == shown


@given(
    password=st.text("abXY9+/=@:%!$-_.~", max_size=12).map("pw{}".format),
    token=st.text("abXY9+/=&%-_.~", max_size=12),
    before=st.sampled_from(["", "url=", "('", "Error for url: "]),
)
def test_any_password_and_token_are_cut_at_any_depth(password, token, before):
    url = f"https://name:{password}@host/w.pt?token={token}"
    assert without_secrets({"a": [before + url, 3]}) == {"a": [f"{before}https://host/w.pt", 3]}
    assert public_name(url) == "https://host/w.pt"
