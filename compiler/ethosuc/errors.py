"""The one exception that users are meant to see."""


class EthosucError(Exception):
    """A refusal. Its text names the cause, then the fix; anything else raised is a bug of ours."""
