"""The exceptions that users are meant to see."""


class EthosucError(Exception):
    """A refusal. Its text names the cause, then the fix; anything else raised is a bug of ours."""


class UsageError(EthosucError):
    """A refusal of the options themselves, whatever the model."""
