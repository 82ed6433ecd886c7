"""The words in which model servers name a cause, as alternatives of a regular expression.

A vendor CLI passes its server's errors on, so the HTTP back ends and the CLIs read the same
words. What each does about them differs: a back end can compact, and a CLI can be too old.
"""

BAD_KEY = (
    "(?:invalid|incorrect|missing|no|expired).(?:x-)?api.?key",
    "api.?key.(?:is |was |has )?(?:invalid|not valid|missing|expired|required|revoked)",
    "valid API key",
    "authentication_error",
)
NO_MONEY = ("insufficient[ _]quota", r"billing_(?:error|hard_limit\w*)", "credit balance")
RATE_LIMIT = (
    "rate.?limit(?:s|ed|_error|_?exceeded)?",
    "too many requests",
    "resource[ _](?:has been )?exhausted",
    "quota (?:exceeded|exhausted)",
    "exceeded your (?:current )?quota",
)
OVERFLOW = (
    "context.?(?:length|window|size|limit)(?:[ _]?exceeded)?",
    "maximum (?:context|prompt length)",
    "(?:prompt|input) (?:is )?too long",
    "input token count.*exceeds",
    "request_too_large",
    "request too large for",
    "reduce the length of the messages",
)
