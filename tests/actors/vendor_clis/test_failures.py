import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.models.failures import failure as http_failure
from playbill_actors.vendor_clis.failures import classify

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["error", "message", "status", "code", "data"]), inner)
    ),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("error", "category", "retryable"),
    [
        ("Invalid API key · Please run /login", "auth", False),
        ("unexpected status 401 Unauthorized: no, url: http://127.0.0.1:1/v1", "auth", False),
        ("Missing environment variable: `OPENAI_API_KEY`.", "auth", False),
        ({"status": 403, "message": "try again"}, "auth", False),
        ({"response": {"statusCode": 401}}, "auth", False),
        ('{"error": {"code": 400, "message": "API key not valid."}}', "auth", False),
        ("API Error: 429 slow down", "rate-limit", True),
        ("Rate limit exceeded", "rate-limit", True),
        ({"error": {"status": "RESOURCE_EXHAUSTED"}}, "rate-limit", True),
        ({"status": 429, "code": "insufficient_quota"}, "rate-limit", False),
        ("You've hit your usage limit.", "rate-limit", False),
        ({"status": 503, "message": "authentication failed upstream"}, "retryable", True),
        ({"code": "ECONNRESET", "message": "read"}, "retryable", True),
        ("Overloaded", "retryable", True),
        ("The output does not match the schema", "schema", False),
        ("Unexpected end of JSON input", "schema", False),
        ("prompt is too long: 429000 tokens", "permanent", False),
        ("error: unknown option '--effort'", "permanent", False),
        ({"status": 404, "message": "no such model"}, "permanent", False),
        ("EACCES: permission denied, open '/work/author.json'", "permanent", False),
    ],
)
def test_an_error_is_classified_by_its_meaning(error, category, retryable):
    failure = classify(error)
    assert (failure.category, failure.retryable) == (category, retryable)


@pytest.mark.parametrize(
    "text",
    [
        "could not generate an accurate summary",
        "the author field is empty",
        "crashed at line 429 of src/auth.py",
        "wrote 401 bytes to package.json",
        "cannot open src/rate_limit.py or tests/unauthorized/x",
        "no information about the platform",
    ],
)
def test_a_word_or_number_that_only_looks_like_a_cause_is_none(text):
    failure = classify(text)
    assert (failure.category, failure.kind, failure.status) == (
        "retryable",
        "unknown-retryable",
        None,
    )


@pytest.mark.parametrize(
    ("words", "kind", "verdict"),
    [
        ("Please pass a valid API key", "auth", ("auth", False)),
        ("Incorrect API key provided", "auth", ("auth", False)),
        ("billing_hard_limit_reached", "permanent", ("rate-limit", False)),
        ("Quota exceeded for this minute", "rate-limit", ("rate-limit", True)),
        ("The input is too long", "overflow", ("permanent", False)),
        ("context_length_exceeded", "overflow", ("permanent", False)),
    ],
)
def test_a_server_s_words_mean_the_same_over_http_and_through_a_cli(words, kind, verdict):
    assert http_failure(200, words).kind == kind
    assert (classify(words).category, classify(words).retryable) == verdict


@settings(derandomize=True, deadline=None, max_examples=100)
@given(JSON)
def test_the_kind_of_any_error_agrees_with_whether_to_retry(error):
    failure = classify(error)
    assert ("retryable" in failure.kind) == failure.retryable
